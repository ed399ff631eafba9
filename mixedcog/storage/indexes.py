"""The user's ids and row labels, as builtins and numeric arrays."""

from __future__ import annotations

import datetime
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Labels that JSON lacks: the type, and the ways to and from text. Subclasses come first.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "NA": (type(pd.NA), str, lambda _: pd.NA),
    "NaT": (type(pd.NaT), str, lambda _: pd.NaT),
    "Timestamp": (pd.Timestamp, str, pd.Timestamp),
    "datetime": (datetime.datetime, str, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "time": (datetime.time, str, datetime.time.fromisoformat),
    "Timedelta": (datetime.timedelta, lambda x: str(pd.Timedelta(x)), pd.Timedelta),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "Decimal": (Decimal, str, Decimal),
    "UUID": (UUID, str, UUID),
}


def _label_state(label: Any) -> Any:
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    if isinstance(label, tuple):
        return tuple(map(_label_state, label))
    for kind, (of_type, to_text, _) in _AS_TEXT.items():
        if isinstance(label, of_type):
            return [kind, to_text(label)]
    raise ValueError(
        f"Cannot save the label {label!r}, of type {type(label).__name__}, among the ids or in "
        "the data's index. Convert them with .astype(str) and refit, or pass remove_data=True."
    )


def _label(state: Any) -> Any:
    if isinstance(state, tuple):
        return tuple(map(_label, state))
    return _AS_TEXT[state[0]][2](state[1]) if isinstance(state, list) else state


def index_state(index: pd.Index[Any]) -> dict[str, Any]:
    """Describe an index with builtins and numeric arrays."""
    return {"names": list(map(_label_state, index.names)), **_values_state(index)}


def _values_state(index: Any) -> dict[str, Any]:
    dtype = str(index.dtype)
    match index:
        case pd.RangeIndex():
            return {"kind": "range", "range": [index.start, index.stop, index.step]}
        case pd.MultiIndex():
            levels = list(map(index_state, index.levels))
            return {"kind": "multi", "levels": levels, "codes": list(index.codes)}
        case pd.CategoricalIndex():
            state = {"levels": index_state(index.categories), "ordered": bool(index.dtype.ordered)}  # type: ignore[union-attr]
            return {"kind": "category", "codes": index.codes, **state}
        case pd.IntervalIndex():
            ends = [index_state(index.left), index_state(index.right)]
            return {"kind": "interval", "ends": ends, "closed": index.closed}
        case pd.PeriodIndex():
            return {"kind": "period", "ticks": index.asi8, "freq": index.freqstr}
        case pd.DatetimeIndex() | pd.TimedeltaIndex():
            zone = getattr(index, "tz", None)
            times = (index.tz_convert(None) if zone else index).to_numpy()  # type: ignore[union-attr]
            state = {"unit": times.dtype.name, "zone": zone and str(zone)}
            ticks = times.view(np.int64)
            return {"kind": "time", "ticks": ticks, "freq": index.freqstr, **state}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biuf":
        return {"kind": "numbers", "values": index.to_numpy()}
    labels = index.tolist()
    if not set(map(type, labels)) <= {str, int}:
        labels = list(map(_label_state, labels))
    return {"kind": "labels", "values": labels, "dtype": dtype}


def index_from(state: dict[str, Any]) -> Any:
    """Undo ``index_state``."""
    return _values(state).set_names(list(map(_label, state["names"])))


def _values(state: dict[str, Any]) -> Any:
    index: Any
    match state["kind"]:
        case "range":
            return pd.RangeIndex(*state["range"])
        case "multi":
            return pd.MultiIndex(list(map(index_from, state["levels"])), state["codes"])
        case "category":
            levels = index_from(state["levels"])
            return pd.Index(pd.Categorical.from_codes(state["codes"], levels, state["ordered"]))
        case "interval":
            left, right = map(index_from, state["ends"])
            return pd.IntervalIndex.from_arrays(left, right, state["closed"])
        case "period":
            return pd.PeriodIndex.from_ordinals(state["ticks"], freq=state["freq"])
        case "numbers":
            return pd.Index(state["values"])
        case "time":
            index = pd.Index(state["ticks"].view(state["unit"]))
            index = index.tz_localize("UTC") if state["zone"] else index
            # Where the zone or the frequency is unknown, the instants are still the same.
            with suppress(KeyError, ValueError):
                index = index.tz_convert(state["zone"]) if state["zone"] else index
                index = type(index)(index, freq=state["freq"])
            return index
    index = pd.Index(list(map(_label, state["values"])), dtype=object, tupleize_cols=False)
    # A dtype may need a package, such as pyarrow, that is absent here.
    with suppress(ImportError, TypeError, NotImplementedError):
        index = index.astype(state["dtype"])
    return index
