"""Says whether training has a GPU. Only on a machine with NVIDIA's driver does that import Keras."""

import ctypes


def has_gpu() -> bool:
    if not has_driver():
        return False
    from megusta_training.backend import on_gpu

    return on_gpu()


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
