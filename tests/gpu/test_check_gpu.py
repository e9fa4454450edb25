"""`megusta check-gpu`, without a GPU, and with the CPU running the code that is meant for one."""

import re
import sys
from functools import partial

import numpy as np
import pytest
from typer.testing import CliRunner

from megusta.commands.check_gpu import app
from megusta_common.errors import MegustaError
from megusta_training import encoders
from megusta_training.backend import keras
from megusta_training.encoders.weights import weights_folder
from megusta_training.finetuning import training_loop
from megusta_training.gpu_check import measurement, paths
from megusta_training.gpu_check.comparison import compare, measure

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_cnn")]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(measurement, "SECONDS", 0)
    monkeypatch.setattr(paths, "TIMED_GPU_STEPS", 1)
    monkeypatch.setattr(paths, "FinetuningSettings", partial(paths.FinetuningSettings, blocks=2, batch=8))


def check_gpu(*names):
    """Returns the exit code, each path's line, and the last line."""
    done = CliRunner().invoke(app, [*names, "--encoder", "resnet50"], catch_exceptions=False)
    *lines, last = done.stdout.splitlines()
    return done.exit_code, dict(line.split(maxsplit=1) for line in lines), last


def test_without_a_gpu_it_times_the_cpu_and_claims_nothing():
    code, lines, last = check_gpu("autoencoder", "index")
    assert (code, last) == (0, "0 of 2 paths ran on a GPU and agree with the CPU.")
    for line in lines.values():
        assert re.fullmatch(r"not compared: it ran without a GPU\. \w+ a second: \S+ on the CPU\.", line)


def test_what_is_missing_is_named_and_a_failure_stops_nothing(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "faiss", None)
    monkeypatch.setenv("MEGUSTA_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(encoders, "network", lambda name: weights_folder(encoders.PRETRAINED[name]))
    monkeypatch.setattr(keras.ops, "fft2", None)
    code, lines, _ = check_gpu("pixels", "index", "finetuning")
    assert code == 1 and lines["pixels"] == "failed: TypeError."
    assert lines["index"] == "skipped: faiss is not installed."
    assert lines["finetuning"].startswith("skipped: MEGUSTA_WEIGHTS is set")
    with pytest.raises(MegustaError, match=r"no path called 'faiss'.*index"):
        check_gpu("faiss")


def test_a_second_process_gives_the_cpus_answers(as_on_a_gpu):
    as_on_a_gpu()
    code, lines, last = check_gpu("pixels")
    assert (code, last) == (0, "1 of 1 paths ran on a GPU and agree with the CPU.")
    assert re.fullmatch(r"agrees: a cosine of 1\.0000 .* on the CPU, \S+ on the GPU\.", lines["pixels"])


@pytest.mark.both_backends
@pytest.mark.parametrize("path", ["embedding", "finetuning", "ranker"])
def test_the_code_for_a_gpu_agrees_with_that_for_a_cpu(path, as_on_a_gpu, monkeypatch):
    cpu, seed = measure(path, "resnet50"), keras.utils.set_random_seed
    as_on_a_gpu()
    monkeypatch.setattr(keras.utils, "set_random_seed", lambda number: seed(number + 1))  # as in PyTorch
    gpu = measure(path, "resnet50")
    assert (cpu.on_gpu, gpu.on_gpu) == (False, True)
    assert compare(path, cpu, gpu).outcome == "agrees"


def test_a_gpu_that_learns_nothing_or_overflows_is_caught(as_on_a_gpu, monkeypatch):
    cpu = measure("finetuning", "resnet50")
    as_on_a_gpu()
    monkeypatch.setattr(training_loop, "optimizer", lambda kind, rate: kind(0.0))
    assert compare("finetuning", cpu, measure("finetuning", "resnet50")).outcome == "differs"
    overflowed = measurement.Measurement(cpu.answers * [[1], [np.nan]], 1, True)
    assert compare("finetuning", cpu, overflowed).outcome == "differs"
