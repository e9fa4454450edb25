"""Typed values as the text that a CSV file would hold, so that every form of table reads alike."""

import json
import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def as_text(value: object) -> str:
    match value:
        case str():
            return value
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float() if value.is_integer():
            # Past 15 digits a float has lost some: the exponent lets a reader of ids see that.
            return str(int(value)) if abs(value) < 1e15 else f"{value:.15E}"
        case list() | tuple() | np.ndarray():
            return ", ".join(map(as_text, value))
        case dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_texts(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowTypeError, pa.ArrowInvalid, UnicodeEncodeError):  # the last for half an emoji
        return pa.array([as_text(value).encode(errors="replace") for value in values], pa.string())
