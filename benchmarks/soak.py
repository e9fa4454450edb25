"""Sends half an hour of every kind of event, through retraining, A/B tests, rollback and killed workers.

    python -m benchmarks.soak [--minutes 30] [--database URL [--bucket s3://BUCKET/PREFIX]]

It fails if an acknowledged write is lost, a reply is a 5xx, or the memory of the worker that is never killed
grows. The city is generated, as only the service is on trial. The database and the prefix must be empty.
With a bucket, the trainer and the server share no folder, and the server starts from an empty disk.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from threading import Event

import psutil
import typer

from benchmarks.server import Server, serving
from benchmarks.table import Row, markdown
from benchmarks.traffic import Client
from megusta_recommender.registry.locations import local_folder, open_home
from megusta_training.sample_city import write_sample_city

USERS, RESTAURANTS = 300, 60
CLIENTS = 4
REQUESTS_A_SECOND = 20
KILL_EVERY = 120  # seconds
RETRAININGS = 3
MOST_GROWTH = 1.1
BRIEF = "folds = 2\n[network]\nepochs = 1\nid_dropout = [0.5]\nphoto_dropout = [1.0]\n"


class Operator:
    """Runs the commands that change HOME."""

    def __init__(self, folder: Path, database: str | None, bucket: str | None) -> None:
        self.home, self._city, self._config = (
            bucket or folder / "home",
            folder / "city",
            folder / "brief.toml",
        )
        self.flags, self._backup = [f"--database={database or ''}"], folder / "backup.tar"
        write_sample_city(
            self._city, users=USERS, restaurants=RESTAURANTS, reviews=3000, orders=3000, photos=40
        )
        self._config.write_text(BRIEF)

    def megusta(self, *arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "megusta", *arguments, "--home", self.home], check=True)

    def train(self) -> str:
        self.megusta("train", self._city, "--config", self._config, "--no-promote", *self.flags)
        return open_home(self.home).names()[-1]

    def retrain(self, seconds: float, rounds: int) -> None:
        """Retrains at even intervals over the first two thirds of the time."""
        began = time.monotonic()
        for number in range(rounds):
            time.sleep(max(0, began + seconds * 2 / 3 * number / rounds - time.monotonic()))
            name = self.train()
            test = ["ab-test", f"of-{name}", *self.flags]
            for command in [*test, "--version", name], [*test, "--stop"], ["promote", name], ["rollback"]:
                self.megusta(*command)
                time.sleep(seconds / 100)
            self.megusta("promote", name)
            self.megusta("backup", self._backup, *self.flags)


def run(
    data: Path,
    minutes: float = 30,
    database: str | None = None,
    rounds: int = RETRAININGS,
    bucket: str | None = None,
) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="megusta-soak-") as folder, ExitStack() as stack:
        operator, done = Operator(Path(folder), database, bucket), Event()
        if bucket:
            stack.callback(shutil.rmtree, local_folder(bucket), ignore_errors=True)
        operator.megusta("promote", operator.train())

        def start(disk: str) -> AbstractContextManager[Server]:
            cache = {"XDG_CACHE_HOME": f"{folder}/{disk}"} if bucket else {}
            return serving(operator.home, *operator.flags, environment=cache)

        clients = [Client(number, CLIENTS, USERS, RESTAURANTS) for number in range(CLIENTS)]
        with start("first") as server, ThreadPoolExecutor(CLIENTS + 1) as pool:
            jobs = [pool.submit(one.work, server.port, CLIENTS / REQUESTS_A_SECOND, done) for one in clients]
            jobs.append(pool.submit(operator.retrain, minutes * 60, rounds))
            try:
                megabytes, kills = _watch_and_kill(server, minutes * 60)
            finally:
                done.set()
            for job in jobs:
                job.result()
            server.kill()
        statuses = sum((client.statuses for client in clients), Counter[int]())
        with start("second") as restarted:
            checks = [held for client in clients for held in client.audit(restarted.port)]

    fifth = len(megabytes) // 5
    fifths = [statistics.median(megabytes[start * fifth : (start + 1) * fifth]) for start in range(5)]
    print(f"Replies by status, 0 for a dropped connection: {dict(statuses)}. Workers killed: {kills}.")
    print(f"Writes acknowledged: {sum(client.writes for client in clients)}.")
    print(f"Events by kind: {dict(sum((client.kinds for client in clients), Counter[str]()))}.")
    print("Megabytes in each fifth of the run:", *(f"{one:.0f}" for one in fifths))
    faults = [fault for client in clients for fault in client.faults]
    if fifths[-1] > MOST_GROWTH * fifths[1]:
        faults.append("The worker grew.")
    if faults:
        errors = [line for line in server.log if '"error"' in line]
        raise RuntimeError("\n".join([f"{len(faults)} faults:", *faults[:20], *errors[:20]]))
    answered = statuses.total() - statuses[0]
    return [
        Row("soak: records as they were acknowledged", sum(checks), "checked", len(checks), "records"),
        Row(
            "soak: replies below 500",
            sum(n for status, n in statuses.items() if 0 < status < 500),
            "all",
            answered,
            "replies",
        ),
        Row("soak: a worker's memory in the last fifth", fifths[-1], "in the second", fifths[1], "MB"),
    ]


def _watch_and_kill(server: Server, seconds: float) -> tuple[list[float], int]:
    """Records one worker's resident memory, second by second, and kills the other again and again."""
    spared, megabytes, kills = server.workers()[0], [], 0
    began = time.monotonic()
    while (elapsed := time.monotonic() - began) < seconds:
        megabytes.append(spared.memory_info().rss / 1e6)
        victims: list[psutil.Process] = []
        if elapsed > KILL_EVERY * (kills + 0.5):
            victims = [worker for worker in server.workers() if worker != spared]
        for victim in victims:
            victim.kill()
            kills += 1
        time.sleep(1)
    return megabytes, kills


def main(
    minutes: float = 30,
    database: str | None = None,
    retrainings: int = RETRAININGS,
    bucket: str | None = None,
) -> None:
    print(markdown(run(Path(), minutes, database, retrainings, bucket)))


if __name__ == "__main__":
    typer.run(main)
