"""Runs a real server on a free loopback port."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

import psutil

WORKERS = 2
PATIENCE = 300  # seconds


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[str]
    log: list[str] = field(default_factory=list)  # the lines of its standard output and error so far

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def workers(self) -> list[psutil.Process]:
        """Returns the worker processes that are listening."""
        listening = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if any(found.status == psutil.CONN_LISTEN for found in child.net_connections()):
                    listening.append(child)
        return listening

    def kill(self) -> None:
        """Kills all its processes at once, with no warning."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def serving(
    home: Path | str, *flags: str, workers: int = WORKERS, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs `megusta serve`, with no key unless `environment` gives one."""
    command = ["megusta", "serve", "--home", str(home), "--workers", str(workers), *flags]
    with running(command, workers, environment) as server:
        yield server


@contextmanager
def running(
    command: Sequence[str],
    workers: int = WORKERS,
    environment: Mapping[str, str] | None = None,
    python: str | Path = sys.executable,
) -> Iterator[Server]:
    """Runs `python -m COMMAND --port PORT`, and yields it once all its workers listen."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEGUSTA_")}
    process = subprocess.Popen(
        [python, "-m", *command, "--port", str(port)],
        env={**inherited, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    server = Server(port, process)
    reader = Thread(target=server.log.extend, args=(process.stdout,), daemon=True)
    reader.start()
    try:
        deadline = time.monotonic() + PATIENCE
        while len(server.workers()) < workers:
            if process.poll() is not None or time.monotonic() > deadline:
                reader.join(1)
                raise RuntimeError(f"The server did not start:\n{''.join(server.log)}")
            time.sleep(0.1)
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(PATIENCE)
        server.kill()
        reader.join()
