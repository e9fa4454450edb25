import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from megusta_training.backend import keras, mixed_precision, to_numpy
from megusta_training.batches import Batches
from megusta_training.finetuning import training_loop
from photos import tiny

pytestmark = pytest.mark.slow

INPUTS = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)


class Killed(Exception):
    pass


def train(checkpoint, killed_in=None, rate=0.05):
    """Returns the losses, the weights, and how many epochs it ran."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dropout(0.2), keras.layers.Dense(1)])
    model.compile(training_loop.optimizer(keras.optimizers.Adam, rate), "mse")
    target, begun = INPUTS.sum(axis=1, keepdims=True), []

    class CountedBatches(Batches):
        def on_epoch_begin(self):
            if (np.diff(self.rows) < 0).any():  # or it is Keras looking ahead, before the first shuffle
                begun.append(self.rows)
            if len(begun) == killed_in:
                raise Killed

    def validate():
        return float(np.square(to_numpy(model(INPUTS)) - target).mean())

    batches = CountedBatches(np.arange(30), 8, lambda rows: (INPUTS[rows], target[rows]))
    losses = training_loop.fit(model, batches, validate, training_loop.Schedule("A line", 3, 0, checkpoint))
    assert validate() == pytest.approx(min(losses))
    return losses, model.get_weights()[0].tolist(), len(begun)


@pytest.mark.both_backends
def test_a_killed_training_resumes_to_the_same_weights_and_a_damaged_checkpoint_starts_over(tmp_path):
    losses, weights, _ = train(None)
    with pytest.raises(Killed):
        train(tmp_path / "checkpoint", killed_in=3)
    assert train(tmp_path / "checkpoint") == (losses, weights, 1)
    (tmp_path / "checkpoint").write_bytes(b"junk")
    assert train(tmp_path / "checkpoint") == (losses, weights, 3)


def test_a_training_that_had_stopped_resumes_to_its_best_weights(tmp_path):
    losses, weights, _ = train(tmp_path / "checkpoint", rate=1000.0)
    assert train(tmp_path / "checkpoint", rate=1000.0) == (losses, weights, 0)


def test_the_untouched_weights_win_where_training_only_harms():
    losses, _, ran = train(None, rate=1000.0)
    assert np.argmin(losses) == 0 and ran == training_loop.PATIENCE


def test_mixed_precision_lasts_only_as_long_as_it_is_wanted():
    model, pictures = tiny.network(), np.full((1, 16, 16, 3), 200, np.float32)
    with mixed_precision(model, True):
        assert model(pictures).dtype == "float16" and {each.dtype for each in model.weights} == {"float32"}
    with mixed_precision(model, False):
        assert model(pictures).dtype == "float32"


def test_the_thesis_network_fine_tunes_on_two_devices_in_mixed_precision(colours, tmp_path):
    """What a machine with two GPUs would run, on two logical CPU devices."""
    code = """if True:
        import gc, pathlib, sys, pytest
        gc.set_threshold(100_000)
        from megusta_training import backend
        import tensorflow as tf
        two = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
        backend.on_gpu = lambda: True
        from photos import tiny
        city, home = map(pathlib.Path, sys.argv[1:])
        tiny.stand_in(pytest.MonkeyPatch(), home / "cache")
        from megusta_recommender.data.reader import read_data
        from megusta_recommender.registry.home import Home
        from megusta_training.encoders.learned import TrainingLog
        from megusta_training.photo_embedding import EmbeddedData
        from megusta_training.settings import Settings
        from megusta_training.finetuning import training_loop
        fit = training_loop.fit
        def watched(model, *others):
            print(model.distribute_strategy.num_replicas_in_sync, model.tail.layers[1].compute_dtype)
            return fit(model, *others)
        training_loop.fit = watched
        network = {"width": 16, "epochs": 2, "learning_rate": 0.01}
        chosen = Settings.read(None, preset="thesis", fine_tune=True, tuning=tiny.TUNING, network=network)
        encoder = EmbeddedData.of(read_data(city)[0], Home(home), chosen).encoder
        losses = TrainingLog.read(encoder.folder).losses
        print(min(losses) < losses[0])
    """
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", code, colours, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.stdout.split() == ["2", "float16", "True"], done.stderr
