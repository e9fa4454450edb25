"""A real server on a free loopback port, and load on it from wrk."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Thread

import psutil

WORKERS = 2
CONNECTIONS = 8
PATIENCE = 300  # seconds

_RANDOM_BODIES = """
local requests = {}
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request() return requests[math.random(#requests)] end
"""


@dataclass(frozen=True)
class Server:
    port: int
    process: subprocess.Popen[str]
    log: list[str] = field(default_factory=list)  # the lines of its standard output and error so far

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def workers(self) -> list[psutil.Process]:
        """Those that are listening."""
        listening = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if any(found.status == psutil.CONN_LISTEN for found in child.net_connections()):
                    listening.append(child)
        return listening

    def kill(self) -> None:
        """All its processes at once, with no warning."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def serving(
    home: Path, *flags: str, workers: int = WORKERS, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """`megusta serve`, with no key unless `environment` gives one."""
    command = ["megusta", "serve", "--home", str(home), "--workers", str(workers), *flags]
    with running(command, workers, environment) as server:
        yield server


@contextmanager
def running(
    command: Sequence[str], workers: int = WORKERS, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """`python -m COMMAND --port PORT`, once all its workers listen."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MEGUSTA_")}
    process = subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port)],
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


def recommendations_a_second(server: Server, user_ids: Sequence[str], seconds: int = 15) -> float:
    """Of ten places each, for users drawn at random. Any failed request is an error."""
    with tempfile.TemporaryDirectory() as folder:
        script, bodies = Path(folder, "random.lua"), Path(folder, "bodies")
        script.write_text(_RANDOM_BODIES)
        bodies.write_text("".join(json.dumps({"user_id": user, "limit": 10}) + "\n" for user in user_ids))
        load = [f"--connections={CONNECTIONS}", "--threads=1", f"--duration={seconds}s", "--timeout=30s"]
        url = f"{server.url}/v1/recommendations"
        report = subprocess.check_output(["wrk", *load, f"--script={script}", url, "--", bodies], text=True)
    rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"Requests failed:\n{report}")
    return float(rate[1])
