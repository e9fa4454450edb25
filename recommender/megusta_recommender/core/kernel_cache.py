"""Reads compiled kernels from Numba's cache without setting up its compiler."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache first imports and registers all that it can compile, and SciPy's BLAS with it.

    That takes longer than loading every kernel, and machine code needs none of it but the memory runtime.
    After a miss, the compiler sets itself up.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)
