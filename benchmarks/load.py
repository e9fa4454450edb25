"""Puts a server under load with wrk, and measures its rate."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.server import Server
from megusta_recommender.registry.home import Home

CONNECTIONS = 8
MOST_USERS = 200_000  # so many that few of their lists come from what a worker has kept
ROUNDS, ROUND_SECONDS = 5, 2

_SCRIPT = """
local requests, sent, each_once = {}, 0
function init(arguments)
  each_once = arguments[2]
  for line in io.lines(arguments[1]) do
    local method, path, body = line:match("(%S+) (%S+) (.*)")
    requests[#requests + 1] = wrk.format(method, path, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  sent = sent + 1
  return requests[each_once and (sent - 1) % #requests + 1 or math.random(#requests)]
end
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(failed, summary.requests, summary.duration, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Load:
    rate: float  # requests a second
    median: float  # milliseconds
    slowest: float  # likewise, the 99th percentile


class EachOnce(list[str]):
    """Requests that are sent in order and then dropped, so that nothing kept by a server can answer one."""


def posts(path: str, bodies: Iterable[dict[str, Any]]) -> list[str]:
    return [f"POST {path} {json.dumps(body)}" for body in bodies]


def lists_for(user_ids: Iterable[str]) -> list[str]:
    return posts("/v1/recommendations", ({"user_id": user_id, "limit": 10} for user_id in user_ids))


def lists_on(home: Path) -> list[str]:
    """Returns requests for lists, for users from all through a HOME's newest version."""
    user_ids = Home(home).readable_versions()[-1].user_ids
    return lists_for(user_ids[row] for row in range(0, len(user_ids), len(user_ids) // MOST_USERS + 1))


def load(
    server: Server, requests: Sequence[str], seconds: int, connections: int = CONNECTIONS, pause: int = 0
) -> Load:
    """Sends `requests`, each "METHOD PATH BODY", at random unless they are `EachOnce`.

    Any that fails is an error. A connection waits `pause` milliseconds after each reply.
    """
    with tempfile.TemporaryDirectory() as folder:
        script, lines = Path(folder, "random.lua"), Path(folder, "requests")
        script.write_text(_SCRIPT + (f"function delay() return {pause} end" if pause else ""))
        lines.write_text("\n".join(requests))
        flags = [f"--connections={connections}", "--threads=1", f"--duration={seconds}s", "--timeout=30s"]
        arguments = [str(lines), "each once"] if isinstance(requests, EachOnce) else [str(lines)]
        report = subprocess.check_output(
            ["wrk", *flags, "--script", script, server.url, "--", *arguments], text=True
        )
    failed, answered, microseconds, median, slowest = map(float, report.splitlines()[-1].split())
    if failed:
        raise RuntimeError(f"Requests failed:\n{report}")
    if isinstance(requests, EachOnce):
        del requests[: int(answered) + connections + 1]  # with those under way, and the one that wrk checks
        if not requests:
            raise RuntimeError("The server was too quick for the number of distinct requests.")
    return Load(answered / microseconds * 1e6, median / 1000, slowest / 1000)


def side_by_side(*contenders: tuple[Server, Sequence[str]]) -> list[float]:
    """Returns each server's median rate. They take short turns, as a shared machine's speed drifts."""
    rounds = [[load(*each, ROUND_SECONDS).rate for each in contenders] for _ in range(ROUNDS + 1)]
    return [statistics.median(rates) for rates in zip(*rounds[1:], strict=True)]  # the first warms them up
