import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import megusta


@pytest.fixture(scope="session")
def village(tmp_path_factory):
    """A tiny DATA folder. Do not change it."""
    folder = tmp_path_factory.mktemp("village") / "village"
    megusta.write_sample_city(folder, users=200, restaurants=30, reviews=2000, photos=40)
    return folder


class Nodes:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def kill_workers(self):
        """Those that have been given work; returns how many."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        workers = [
            each for each in children if each.name().startswith("ray::") and "Agent" not in each.name()
        ]
        for worker in workers:
            worker.kill()
        return len(workers)

    def replace_second(self):
        print(file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "replaced\n"


@pytest.fixture(scope="session")
def nodes():
    """A real Ray cluster. Its sockets' paths must be short, so its folder is not pytest's."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        command = [sys.executable, Path(__file__).with_name("ray_nodes.py")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Nodes(process)
