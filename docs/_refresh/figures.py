"""Figures as PNGs that carry a digest of their data, since pixels differ between machines."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from PIL import Image
from PIL.PngImagePlugin import PngInfo

_KEY = "Digest"
_MAX_RUNS = 64
# As a share of the range of a series: under half a pixel.
_TOLERANCE = 1e-3


def render(figure: Figure) -> bytes:
    """A PNG with a palette, which takes a third of the space, and with the figure's digest."""
    full, small, info = io.BytesIO(), io.BytesIO(), PngInfo()
    figure.savefig(full, format="png", dpi=100, bbox_inches="tight")
    info.add_text(_KEY, json.dumps(_digest(figure)), zip=True)
    image = Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(small, "png", optimize=True, pnginfo=info)
    return small.getvalue()


def describe(figure: Figure) -> str:
    """Words for a reader who cannot see the figure."""
    labels = [(axes.get_ylabel(), axes.get_xlabel()) for axes in figure.axes]
    panels = dict.fromkeys(" against ".join(filter(None, pair)) for pair in labels if any(pair))
    return " ".join(f"Figure: {'; '.join(panels)}".split()).rstrip(":")


def same_figure(shown: bytes, fresh: bytes) -> bool:
    """Whether two rendered figures have the same words and, but for noise, the same data."""
    old, new = (json.loads(Image.open(io.BytesIO(x)).info.get(_KEY, "{}")) for x in (shown, fresh))
    return all(old.get(key) == new[key] for key in ("words", "sizes")) and all(
        map(_same_series, old["series"], new["series"], strict=True)
    )


def _same_series(old: list[float], new: list[float]) -> bool:
    return np.allclose(old, new, rtol=1e-5, atol=_TOLERANCE * np.ptp(new) + 1e-9)


def _digest(figure: Figure) -> dict[str, Any]:
    series = [np.ma.masked_invalid(x).compressed() for axes in figure.axes for x in _series(axes)]
    series = [values for values in series if values.size]
    words = [text.get_text() for text in figure.texts]
    for axes in figure.axes:
        words += [axes.get_xlabel(), axes.get_ylabel(), axes.get_xscale(), axes.get_yscale()]
        words += [axes.get_title(side) for side in ("left", "center", "right")]
        words += [text.get_text() for text in axes.texts]
    for legend in filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)]):
        words += [text.get_text() for text in (legend.get_title(), *legend.get_texts())]
    sizes = [values.size for values in series]
    return {"words": words, "sizes": sizes, "series": list(map(_shortened, series))}


def _shortened(values: np.ndarray) -> list[float]:
    """The values in order; of a long series, the least, mean and greatest of each run."""
    if values.size > 3 * _MAX_RUNS:
        runs = np.array_split(values, _MAX_RUNS)
        values = np.ravel([(run.min(), run.mean(), run.max()) for run in runs])
    return [float(f"{x:.6g}") for x in values]


def _series(axes: Axes) -> Iterator[ArrayLike]:
    """Each coordinate of everything that is drawn from data."""
    for line in axes.lines:
        yield from np.transpose(line.get_xydata())
    for collection in axes.collections:
        if isinstance(collection, PathCollection):
            yield from np.transpose(collection.get_offsets())
            yield collection.get_sizes()
        elif paths := collection.get_paths():
            yield from np.concatenate([path.vertices for path in paths]).T
        if isinstance(collection, LineCollection):
            yield np.ravel(collection.get_linewidth())
    if axes.patches:
        shapes = [x.get_patch_transform().transform(x.get_path().vertices) for x in axes.patches]
        yield from np.concatenate(shapes).T
    for coloured in (*axes.images, *axes.collections):
        if (values := coloured.get_array()) is not None:
            yield values
