"""Reads a pickled pandas frame, of pandas 0.x to 3, without running anything that the file names.

Unpickling calls whatever a file asks for. Here each name stands for an inert `Call` that only records its
arguments, and the needed columns are then rebuilt from those records. Not even NumPy's constructors run.
"""

import datetime
import pickle
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from megusta_recommender.data.columns import Schema
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import as_texts, text_column
from megusta_recommender.data.formats.opening import open_bytes
from megusta_recommender.data.formats.table import Table

PACKAGES = frozenset({"pandas", "numpy", "pyarrow", "datetime", "pytz", "dateutil", "zoneinfo"})
NAMES = frozenset({"slice", "set", "frozenset", "bytes", "bytearray", "encode", "OrderedDict", "partial"})


class Call:
    """Records what the file would have called, with which arguments, and the state that it then set."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Self:
        call = super().__new__(cls)
        call.arguments = arguments
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "Call":  # pandas 1.3 wraps its blocks in functools.partial
        return Call(*arguments)

    @property
    def name(self) -> str:
        return type(self).__name__


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Call] | None:
        if module.partition(".")[0] not in PACKAGES and name not in NAMES:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is no part of a table")
        return None if name == "NA" else type(name, (Call,), {})


def read_pickled_table(file: Path, schema: Schema) -> Table:
    with open_bytes(file) as stream:
        try:
            header, columns = _frame(InertUnpickler(stream, encoding="latin1").load())
            schema.check(header, str(file))
            arrays = {at: _column(*columns[at]) for at in schema.to_load(header)}
            (rows,) = {len(column) for column in arrays.values()}
        except DataError:
            raise
        except Exception as error:  # whatever a file of the wrong shape sets off
            raise DataError(f"{file} cannot be read as a pickled pandas table: {error}") from None
    return Table(str(file), schema, header, arrays, range(rows), "position")


def _frame(frame: Call) -> tuple[list[str], dict[int, tuple[Call, int, int]]]:
    """Returns the header, and for each column its block, its position in the block and the block's width."""
    if not isinstance(frame, Call) or frame.name != "DataFrame":
        raise ValueError("it holds something else")
    manager = frame.state.get("_mgr") or frame.state["_data"]
    if manager.state is None:
        blocks, axes = [block.arguments[:2] for block in manager.arguments[0]], manager.arguments[1]
    else:
        layout = manager.state[3]["0.14.1"]
        blocks, axes = [(block["values"], block["mgr_locs"]) for block in layout["blocks"]], layout["axes"]
    header = as_texts(_values(axes[0]).tolist()).to_pylist()
    columns: dict[int, tuple[Call, int, int]] = {}
    for block, placement in blocks:
        is_slice = placement.name == "slice"
        positions = range(len(header))[slice(*placement.arguments)] if is_slice else _values(placement)
        columns |= {int(position): (block, at, len(positions)) for at, position in enumerate(positions)}
    return header, columns


def _column(block: Call, at: int, width: int) -> pa.ChunkedArray:
    return text_column([_cell(value) for value in _values(block).reshape(width, -1)[at]])


def _values(array: Call) -> NDArray[Any]:
    match array.name, array.arguments, array.state:
        case "_reconstruct", _, (_, shape, dtype, fortran, content):
            flat = np.fromiter(content, object) if isinstance(content, list) else _from_buffer(content, dtype)
            return flat.reshape(shape, order="F" if fortran else "C")
        case "_frombuffer", (content, dtype, shape, order, *_), _:
            return _from_buffer(content, dtype).reshape(shape, order=order)
        case "_new_Index", (_, {"data": values}), _:
            return _values(values)
        case (_, _, {"_codes": codes, "_dtype": Call(state={"categories": names})}) | (
            _,
            _,
            (Call(state={"categories": names}), codes, *_),
        ):
            return np.array([*_values(names), None], object).take(_values(codes))
        case _, _, {"_data": values, "_mask": mask}:
            return np.where(_values(mask), None, _values(values))  # type: ignore[call-overload,no-any-return]
        case _, _, {"_data": values} | {"_pa_array": values} | (_, Call() as values, *_):
            return _values(values)
        case "chunked_array", (chunks, *_), _:
            return np.concatenate([_values(chunk) for chunk in chunks])
        case "_restore_array", (
            (Call(arguments=("string" | "large_string" as kind,)), size, _, start, parts, *_),
        ), _:
            buffers = [part and pa.py_buffer(_bytes(part.arguments[0])) for part in parts]
            strings = pa.Array.from_buffers(pa.type_for_alias(kind), size, buffers, offset=start)
            strings.validate(full=True)
            return np.asarray(strings.to_numpy(zero_copy_only=False))
    raise ValueError(f"a column is stored as {array.name}")


def _cell(value: Any) -> object:
    if isinstance(value, np.generic):
        return (value.astype("M8[us]") if isinstance(value, np.datetime64) else value).item()
    if isinstance(value, list):
        return [item for item in value if isinstance(item, str)]
    if value is None or isinstance(value, str | int | float):
        return value
    match value.name, value.arguments:
        case "scalar", (dtype, content):
            return _cell(_from_buffer(content, dtype)[0])
        case "_unpickle_timestamp" | "Timestamp", (ticks, _, _, *resolution):
            return _cell(np.int64(ticks).view(f"M8[{('s', 'ms', 'us', 'ns')[(*resolution, 10)[0] - 7]}]"))
        case "date" | "datetime", (content, *_):
            century, year, month, *rest = _bytes(content)[:7]
            return datetime.datetime(century * 256 + year, month, *rest)  # type: ignore[arg-type]
        case "__nat_unpickle" | "_nat_unpickle", _:
            return None
    raise ValueError(f"a cell holds a {value.name}")


def _from_buffer(content: Any, dtype: Call) -> NDArray[Any]:
    """Rebuilds an array of numbers. NumPy refuses to make objects, and so pointers, out of a buffer."""
    code = dtype.arguments[0]
    unit = f"[{_bytes(dtype.state[8][1][0]).decode()}]" if code == "M8" else ""
    return np.frombuffer(_bytes(content), np.dtype(f"{dtype.state[1]}{code}{unit}"))


def _bytes(content: Any) -> bytes:
    """Protocol 2 has no bytes, and spells them as Latin-1 text."""
    if isinstance(content, Call):
        return _bytes(content.arguments[0]) if content.arguments else b""
    return content.encode("latin1") if isinstance(content, str) else bytes(memoryview(content))
