"""Whether a shown result still holds, and the files to write where it does not."""

import difflib
import re
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

_NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[+-]?\d+)?)")
# Padding and rules, whose lengths follow those of the numbers.
_LAYOUT = re.compile(r"\s+|-{3,}")
_RELATIVE_NOISE = Decimal("1e-7")


def same_text(shown: str, fresh: str) -> bool:
    """Whether the words and counts are equal, and other numbers equal but for their last digit."""
    old, new = _NUMBER.split(shown), _NUMBER.split(fresh)
    return (
        len(old) == len(new)
        and [_LAYOUT.sub("", x) for x in old[::2]] == [_LAYOUT.sub("", x) for x in new[::2]]
        and all(map(_same_number, old[1::2], new[1::2], strict=True))
    )


def _same_number(shown: str, fresh: str) -> bool:
    old, new = (Decimal(x.replace(",", "")) for x in (shown, fresh))
    if "." not in shown + fresh:
        return old == new
    last_digit = Decimal(1).scaleb(min(int(x.as_tuple().exponent) for x in (old, new)))
    return abs(old - new) <= max(last_digit, _RELATIVE_NOISE * abs(new))


@dataclass
class Plan:
    """The files that are out of date, with their new contents (None to delete), and why."""

    files: dict[Path, bytes | None] = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)

    def note(self, shown: str, fresh: str) -> None:
        """Record how a text differs."""
        lines = shown.splitlines(), fresh.splitlines()
        self.differences += difflib.unified_diff(*lines, "shown", "computed", n=1, lineterm="")

    def write(self) -> None:
        """Carry out the plan."""
        for path, content in self.files.items():
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
