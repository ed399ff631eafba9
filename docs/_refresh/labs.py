"""Store the outputs of a notebook's cells."""

import base64
import json
from pathlib import Path
from typing import Any

from _refresh import figures, running
from _refresh.plan import Plan, same_text

_Output = dict[str, Any]


def plan_lab(path: Path, force: bool) -> Plan:
    """What must be written for the notebook to show what its code gives."""
    plan, notebook = Plan(), json.loads(path.read_text(encoding="utf-8"))
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    results = running.run(["".join(cell["source"]) for cell in cells], path.name)
    for count, (cell, result) in enumerate(zip(cells, results, strict=True), 1):
        shown, fresh = cell["outputs"], _outputs(result)
        cell["execution_count"] = count
        if force or len(shown) != len(fresh) or not all(map(_same, shown, fresh, strict=True)):
            cell["outputs"] = fresh
            plan.differences.append(f"Code cell {count} has another output.")
            plan.note(*("\n".join(_text(x, "text/plain") for x in y) for y in (shown, fresh)))
    if plan.differences:
        text = json.dumps(notebook, indent=1, ensure_ascii=False, sort_keys=True)
        plan.files[path] = f"{text}\n".encode()
    return plan


def _outputs(result: running.Result) -> list[_Output]:
    shown: list[dict[str, str | list[str]]] = []
    if not isinstance(result.value, str):
        text, html = result.value.to_string(), result.value.to_html(border=0)
        shown.append({"text/plain": _lines(text), "text/html": _lines(html)})
    elif result.value:
        shown.append({"text/plain": _lines(result.value)})
    for description, png in result.images:
        shown.append({"text/plain": [description], "image/png": base64.b64encode(png).decode()})
    stream = {"output_type": "stream", "name": "stdout", "text": _lines(result.printed)}
    displays = [{"output_type": "display_data", "data": data, "metadata": {}} for data in shown]
    return [stream, *displays] if result.printed else displays


def _lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)


def _text(output: _Output, kind: str) -> str:
    data = output.get("data", {"text/plain": output.get("text", "")})
    return "".join(data.get(kind, ""))


def _same(shown: _Output, fresh: _Output) -> bool:
    old, new = (base64.b64decode(_text(output, "image/png")) for output in (shown, fresh))
    return all(
        same_text(_text(shown, kind), _text(fresh, kind)) for kind in ("text/plain", "text/html")
    ) and (figures.same_figure(old, new) if old and new else old == new)
