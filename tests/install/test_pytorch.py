"""The tests marked `both_backends`, run again in the environment that `make install-torch` makes."""

import os
import subprocess
from pathlib import Path

import pytest

from megusta_training.encoders import exported
from tests.conftest import missing

TESTS = Path(__file__).parents[1]
MARK = "both_backends"

pytestmark = pytest.mark.slow


@pytest.fixture
def python():
    if not (python := TESTS.parent / ".venv-torch" / "bin" / "python").exists():
        missing("`make install-torch` has not been run")
    return python


def test_it_trains_fine_tunes_and_exports_without_tensorflow(python, tmp_path):
    assert not list(python.parents[1].glob("lib/*/site-packages/tensorflow*"))
    exported("resnet50")  # here, so that PyTorch's vectors are compared with TensorFlow's
    files = [file for file in sorted(TESTS.glob("*/test_*.py")) if f"mark.{MARK}" in file.read_text()]
    options = ["-m", MARK, "-p", "install.gpu_tensors", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"]
    environment = {name: value for name, value in os.environ.items() if name != "KERAS_BACKEND"}
    done = subprocess.run([python, "-m", "pytest", *options, *files], env=environment, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_a_backend_that_is_not_installed_is_refused_by_name(python):
    command = [python, "-m", "megusta", "check-gpu", "pixels"]
    said = subprocess.check_output(command, env=os.environ | {"KERAS_BACKEND": "tensorflow"}, text=True)
    assert "KERAS_BACKEND is tensorflow, but here it can only be torch." in said
