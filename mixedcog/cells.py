"""Numbers as the cells of a report's tables."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# The decimals of a column: at least those of a journal, and at most what can be read.
_FEWEST, _MOST = 3, 6


def format_number(value: float) -> str:
    """Show at least three significant digits, with three decimals where that is natural.

    NaN is blank. Magnitudes under 1e-4 or from 1e9 use scientific notation.
    """
    size = abs(value)
    if math.isnan(size):
        return ""
    if size == 0:
        return "0.000"
    if not 1e-4 <= size < 1e9:
        return f"{value:.2e}"
    if size >= 1e5:
        return f"{value:.1f}"
    # Take the exponent after rounding, so that 0.09999 is 0.100 and not 0.1000.
    exponent = int(f"{size:.2e}".partition("e")[2])
    return f"{value:.{max(3, 2 - exponent)}f}"


def format_pvalue(value: float) -> str:
    """Show a p-value as journals do: three decimals, or ``<0.001``. NaN is blank."""
    if math.isnan(value):
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def decimals_for(sizes: ArrayLike) -> int:
    """The decimals that show two significant digits of every size, as far as that can be read."""
    sizes = np.abs(np.asarray(sizes, dtype=float))
    least = sizes[sizes >= 10.0 ** (1 - _MOST)].min(initial=1.0)
    return max(_FEWEST, 1 - math.floor(math.log10(least)))


def format_column(values: ArrayLike, decimals: int, sizes: ArrayLike | None = None) -> list[str]:
    """Numbers with even decimals, but for those that are huge, or tiny and known as finely.

    ``sizes`` says how finely each is known; by default it is its own size.
    """
    numbers = np.asarray(values, dtype=float)
    scales = np.abs(numbers if sizes is None else np.asarray(sizes, dtype=float))
    is_tiny = (numbers != 0) & (np.fmax(scales, np.abs(numbers) / 10) < 10.0 ** (1 - _MOST))
    return [
        f"{x:z.{decimals}f}" if abs(x) < 1e9 and not tiny else format_number(x)
        for x, tiny in zip(numbers.tolist(), is_tiny, strict=True)
    ]


def estimates_table(frame: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """The cells for ``estimate``, ``se``, ``ci_lower``, ``ci_upper`` and, with any ``p``, tests."""
    sizes = frame["se"].where(frame["se"] > 0, frame["estimate"])
    level, decimals = f"{100 * (1 - alpha):g}%", decimals_for(sizes)
    headings = {
        "estimate": "Estimate",
        "se": "SE",
        "ci_lower": f"{level} lower",
        "ci_upper": f"{level} upper",
    }
    cells = {text: format_column(frame[name], decimals, sizes) for name, text in headings.items()}
    if "p" in frame:
        ratios = (frame["estimate"] / frame["se"]).where(frame["p"].notna().to_numpy())
        is_t = "df" in frame and np.isfinite(frame["df"]).any()
        if is_t:
            cells["df"] = [f"{df:.1f}" if math.isfinite(df) else "" for df in frame["df"]]
        cells["t" if is_t else "z"] = ["" if math.isnan(z) else f"{z:z.2f}" for z in ratios]
        cells["p"] = list(map(format_pvalue, frame["p"]))
    return pd.DataFrame(cells, index=frame.index)
