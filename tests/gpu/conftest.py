import pytest

from megusta_training import backend, gpu
from photos.conftest import colours, tiny_cnn  # noqa: F401 (fixtures)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Returns a function, after which the CPU runs the code that is meant for a GPU."""

    def switch():
        monkeypatch.setattr(gpu, "has_driver", lambda: True)
        monkeypatch.setattr(backend, "devices", lambda: ["gpu:0"])

    return switch
