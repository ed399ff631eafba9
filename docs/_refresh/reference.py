"""An entry of the API reference, from a NumPy-style docstring."""

import inspect
import pkgutil
import re
import textwrap
from typing import Any

_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_LISTS = ("Parameters", "Attributes", "Returns", "Raises")
_CODE = re.compile(r"(?::\w+:)?(`+)~?(.+?)\1", re.DOTALL)
_LITERAL_BLOCK = re.compile(r" ?::\n\n((?: +.*\n?)+)")
_WIDTH = 88


def entry(name: str) -> str:
    """The entry of ``links.Beta`` or ``MixedResults.summary``, named from ``mixedcog``.

    ``Name()`` is a class that users are given and do not call, so it has no signature.
    """
    path = name.removesuffix("()")
    target = pkgutil.resolve_name(f"mixedcog.{path}")
    is_member = "." in path and path.split(".")[-2][0].isupper()
    title = ".".join(path.split(".")[-2 if is_member else -1 :])
    parts = [f"{'####' if is_member else '###'} `{title}`"]
    if callable(target) and name == path:
        call = title.split(".")[-1] if is_member else f"mc.{path}"
        parts.append(f"```py\n{_signature(call, target)}\n```")
    if not (docstring := inspect.getdoc(target)):
        raise ValueError(f"{name} has no docstring.")
    summary, *sections = _SECTION.split(docstring)
    parts.append(_prose(summary))
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading == "Examples":
            example = re.sub(r"  # doctest:.*", "", body).strip()
            parts.append(f"```pycon\n{example}\n```")
        else:
            parts += [f"**{heading}**", _items(body) if heading in _LISTS else _prose(body)]
    return "\n\n".join(parts)


def _signature(call: str, target: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(target).parameters.values()
        if parameter.name != "self"
    ]
    text = f"{call}{inspect.Signature(parameters)}".replace("'", '"')
    return textwrap.fill(text, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _prose(text: str) -> str:
    text = _CODE.sub(r"`\2`", text.strip())
    return _LITERAL_BLOCK.sub(
        lambda block: f":\n\n```text\n{textwrap.dedent(block[1]).rstrip()}\n```\n", text
    ).strip()


def _items(body: str) -> str:
    """A bullet for each ``name : type`` and the indented lines under it."""
    items = []
    for head, lines in re.findall(r"^(\S.*)\n?((?:(?: .*)?\n| .*)*)", body, re.MULTILINE):
        name, _, kind = head.partition(" : ")
        label = f"`{name}`" + (f" ({_prose(kind)})" if kind else "")
        text = textwrap.indent(_prose(textwrap.dedent(lines)), "  ")
        items.append(f"- {label}:\n{text}" if text else f"- {label}")
    return "\n".join(items)
