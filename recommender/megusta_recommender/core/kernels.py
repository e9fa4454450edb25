"""Loops that Numba compiles. On arrays as small as one request's, NumPy spends its time on being called.

A kernel's annotations are its one signature, so no request can set off another compilation.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import is_dislike, is_like, is_visit
from megusta_recommender.data.precedence import supersedes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# Contiguous arrays, with their element type and their number of axes.
Vector = Annotated[NDArray[np.float32], "float32", 1]
Matrix = Annotated[NDArray[np.float32], "float32", 2]
Cube = Annotated[NDArray[np.float32], "float32", 3]
Codes = Annotated[NDArray[np.int32], "int32", 1]
CodeMatrix = Annotated[NDArray[np.int32], "int32", 2]
Kinds = Annotated[NDArray[np.int8], "int8", 1]
Shorts = Annotated[NDArray[np.int16], "int16", 1]
Longs = Annotated[NDArray[np.int64], "int64", 1]
LongMatrix = Annotated[NDArray[np.int64], "int64", 2]
Days = Annotated[NDArray[np.float64], "float64", 1]
Positions = Annotated[NDArray[np.float64], "float64", 2]
Flags = Annotated[NDArray[np.bool_], "bool_", 1]
FlagMatrix = Annotated[NDArray[np.bool_], "bool_", 2]
Bits = Annotated[NDArray[np.uint64], "uint64", 1]  # see `RowSet`
BitMatrix = Annotated[NDArray[np.uint64], "uint64", 2]
# The only kinds of argument that a kernel may write to: some columns of a cube, and what `Scratch` lends.
Block = Annotated[NDArray[np.float32], "float32", 3, "A"]
FloatScratch = Annotated[NDArray[np.float32], "float32", 1, "C"]
SlotScratch = Annotated[NDArray[np.uint32], "uint32", 1, "C"]

# Sums may be reordered, which lets them use vector instructions. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
KERNELS: list["Kernel[..., Any]"] = []
_NEW_HELPERS: list[Callable[..., Any]] = []


def helper(function: Function) -> Function:
    """Lets kernels call a function. Called from Python, it runs as it is written."""
    _NEW_HELPERS.append(function)
    return function


# These rules are the same in kernels as everywhere else.
helper(is_like)
helper(is_dislike)
helper(is_visit)
helper(supersedes)


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled on its first call, or read from Numba's cache on disk."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        self._compiled: Callable[..., Result] | None = None
        KERNELS.append(self)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        return (self._compiled or self.compile())(*arguments)

    def compile(self) -> Callable[..., Result]:
        self._compiled = self._compiled or self._loaded_or_compiled()
        return self._compiled

    def _loaded_or_compiled(self) -> Callable[..., Result]:
        import numba.extending

        with numba.core.compiler_lock.global_compiler_lock:
            # Inlined, or a kernel fresh from the compiler would call one copy of a helper, and from the cache
            # another, which rounds differently.
            while _NEW_HELPERS:
                numba.extending.register_jitable(forceinline=True, **_OPTIONS)(_NEW_HELPERS.pop())
        hints = get_type_hints(self._function, include_extras=True)
        signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
        # The cache goes by this name, and would not notice a change to a helper in another file.
        self._function.__qualname__ = f"{self._function.__name__}_{_sources_digest()}"
        with suppress(RuntimeError, OSError):  # there is nowhere to keep the cache, or no room
            return self._jitted(signature, cache=True)
        return self._jitted(signature, cache=False)

    def _jitted(self, signature: tuple[Any, ...], cache: bool) -> Callable[..., Result]:
        import numba

        from megusta_recommender.core.kernel_cache import KernelCache

        dispatcher = numba.njit(nogil=True, **_OPTIONS)(self._function)
        if numba.config.DISABLE_JIT:  # for a debugger
            return self._function
        if cache:
            dispatcher._cache = KernelCache(self._function)
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        jitted: Callable[..., Result] = dispatcher
        return jitted


def compile_all() -> None:
    """Compiles every kernel now, so that no request has to."""
    for kernel in KERNELS:
        kernel.compile()


def _numba_type(hint: Any, readonly: bool = True) -> Any:
    from numba import types

    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return types.NamedTuple([_numba_type(field, readonly=False) for field in fields], hint)
    if not get_args(hint):
        return {int: types.int64, float: types.float64, bool: types.bool_}[hint]
    element, axes, *layout = get_args(hint)[1:]
    return types.Array(getattr(types, element), axes, *layout or "C", readonly=readonly and not layout)


@cache
def _sources_digest() -> str:
    package = Path(__file__).parents[1]
    patterns = (
        "data/dataset.py",
        "data/precedence.py",
        "core/*.py",
        "signals/*.py",
        "retrieval/*.py",
        "ranking/*.py",
    )
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
