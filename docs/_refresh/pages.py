"""Fill a Markdown page with its examples' results, its tables and its docstrings."""

import re
from pathlib import Path

from _refresh import figures, reference, running, tables
from _refresh.plan import Plan, same_text

# A filled part holds no comment, so one that has lost its end cannot swallow the next.
_BODY = r"(?P<body>(?:(?!<!--).)*)<!-- end -->\n"
_EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)(?P<block>^```python\n(?P<code>.*?)^```\n)"
    rf"(?P<output>\n<!-- output(?P<folded>: folded)? -->\n{_BODY})?",
    re.DOTALL | re.MULTILINE,
)
_INCLUDED = re.compile(
    rf"(?P<mark>^<!-- (?P<kind>table|api):(?P<names>[^>]*)-->\n){_BODY}", re.DOTALL | re.MULTILINE
)
_MARK = re.compile(r"^<!-- (output|table:|api:|end).*", re.MULTILINE)


def plan_page(path: Path, force: bool) -> Plan:
    """What must be written for the page to show what its code gives."""
    plan, shown = Plan(), path.read_text(encoding="utf-8")
    if stray := _MARK.search(_INCLUDED.sub("", _EXAMPLE.sub("", shown))):
        raise ValueError(f"{path.name}: {stray[0]} has lost its example, its start or its end.")
    text = _with_results(shown, path, plan, force)
    text = _INCLUDED.sub(lambda match: _included(match, path, plan), text)
    if text != shown:
        plan.files[path] = text.encode()
    return plan


def _with_results(text: str, path: Path, plan: Plan, force: bool) -> str:
    results = iter(running.run([match["code"] for match in _EXAMPLE.finditer(text)], path.name))
    images: dict[Path, bytes] = {}

    def fill(match: re.Match[str]) -> str:
        result = next(results)
        parts = _words(result)
        for description, png in result.images:
            name = f"_figures/{path.stem}-{len(images) + 1}.png"
            images[path.parent / name] = png
            parts.append(f"![{tables.escape(description)}]({name})")
        if parts and match["folded"]:
            parts = ["<details><summary>Show the output</summary>", *parts, "</details>"]
        marked = [f"\n<!-- output{match['folded'] or ''} -->", *parts, "<!-- end -->\n"]
        shown, fresh = match["output"] or "", "\n\n".join(marked) if parts else ""
        if same_text(shown, fresh) and not force:
            return match[0]
        plan.note(shown, fresh)
        return match["block"] + fresh

    text = _EXAMPLE.sub(fill, text)
    for file, png in images.items():
        if force or not file.exists() or not figures.same_figure(file.read_bytes(), png):
            plan.files[file] = png
            plan.differences.append(f"{file.name} does not show what its example draws.")
    for file in path.parent.glob(f"_figures/{path.stem}-*.png"):
        if file not in images and file.stem.removeprefix(f"{path.stem}-").isdigit():
            plan.files[file] = None
            plan.differences.append(f"No example draws {file.name}.")
    return text


def _words(result: running.Result) -> list[str]:
    """The printed text, and then the last value."""
    text, table = result.printed, []
    if isinstance(result.value, str):
        text += result.value
    else:
        table = [tables.markdown(result.value)]
    lines = "\n".join(line.rstrip() for line in text.strip("\n").splitlines())
    return [f"```text\n{lines}\n```", *table] if lines else table


def _included(match: re.Match[str], path: Path, plan: Plan) -> str:
    names = match["names"].split()
    if match["kind"] == "table":
        parts = [(path.parent / "_tables" / f"{x}.md").read_text(encoding="utf-8") for x in names]
    else:
        parts = [reference.entry(name) for name in names]
    fresh = "".join(f"\n{part.strip()}\n" for part in parts) + "\n"
    plan.note(match["body"], fresh)
    return f"{match['mark']}{fresh}<!-- end -->\n"
