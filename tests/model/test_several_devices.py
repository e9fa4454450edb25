import subprocess
import sys

import pandas as pd
import pytest

import megusta

TRAIN = """
import gc
import sys

gc.set_threshold(100_000)

import tensorflow as tf

cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import megusta
from megusta_training.ranker.network import Network

export = Network.export


def counted(network):
    print(len(network.model.weights[0].value.values))
    return export(network)


Network.export = counted
network = {"epochs": 3, "width": 8, "learning_rate": 0.01}
megusta.train(*sys.argv[1:], preset="thesis", folds=2, network=network)
"""


@pytest.mark.slow
def test_the_network_trains_mirrored_on_two_devices_and_serves(city, tmp_path):
    pd.read_csv(city / "reviews.csv").to_csv(tmp_path / "reviews.csv", index=False)
    command = [sys.executable, "-c", TRAIN, tmp_path / "reviews.csv", tmp_path / "home"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {"2"}
    items = megusta.load(tmp_path / "home").recommend(user_id="u1", limit=1000, diversity=0).items
    assert 1 > items[0].score > items[-1].score > 0
