"""Hands work to a Ray cluster. Ray is an extra, and is imported only to connect."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib.metadata import version
from typing import Any, TypeVar
from urllib.parse import urlsplit

from megusta_common.errors import MegustaError
from megusta_common.progress import log

Result = TypeVar("Result")

RETRIES = 5  # of a call whose worker or node died
CONNECT_SECONDS = 5


class ClusterError(MegustaError):
    """The cluster failed, and not the work that it was given."""


class Cluster:
    """A connection to a Ray cluster, which threads may share."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._tasks = {gpus: ray.remote(num_gpus=gpus, max_retries=RETRIES)(_on_worker) for gpus in (0, 1)}

    def count(self, resource: str) -> int:
        """Returns how many of "CPU" or "GPU" the cluster has just now."""
        return int(self._ray.cluster_resources().get(resource, 0))

    def shared(self, value: Any) -> Any:
        """Returns a reference to an argument of many calls, which is then sent to each node only once."""
        return self._ray.put(value)

    def start(
        self, function: Callable[..., Result], *arguments: Any, gpu: bool = False
    ) -> Callable[[], Result]:
        """Starts a call on a worker, and returns a function that waits for its result."""
        return partial(self._result, self._tasks[gpu].remote(_release(), function, *arguments))

    def _result(self, call: Any) -> Any:
        try:
            return self._ray.get(call)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, MegustaError):
                raise cause from None
            raise ClusterError(f"A Ray worker failed (each node needs megusta installed): {error}") from error


_current: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current() -> Cluster | None:
    """Returns the cluster that this thread's work goes to, if there is one."""
    return _current.get()


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Sends this thread's work to the cluster at `address` during the block, if one is given."""
    with ExitStack() as stack:
        if address is not None:
            ray = _import_ray()
            if not ray.is_initialized():
                _connect(ray, address)
                stack.callback(ray.shutdown)
            cluster = Cluster(ray)
            log.info("Working on the Ray cluster at %s, which has %d CPUs", address, cluster.count("CPU"))
            stack.callback(_current.reset, _current.set(cluster))
        yield


def _import_ray() -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Despite its name this works everywhere. Without it, Ray swaps a loopback address for this machine's
    # own, which it finds by connecting a socket to a public DNS server.
    os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        import ray
    except ModuleNotFoundError:
        raise ClusterError(
            "Ray is not installed. In megusta's folder, run `pip install '.[ray]'`, here and on every node."
        ) from None
    return ray


def _connect(ray: Any, address: str) -> None:
    try:
        if address != "auto":
            # Ray would retry a wrong address for minutes, and for "local" start a cluster that calls home.
            parts = urlsplit(f"//{address}")
            if parts.path or not parts.hostname or not parts.port:
                raise ValueError("give the head's HOST:PORT, or `auto` for the cluster on this machine")
            socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
        ray.init(address, logging_level="ERROR", log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = f"{error}. {error.__cause__}" if error.__cause__ else error
        raise ClusterError(f"Cannot use the Ray cluster at {address!r}: {cause}") from error


@cache
def _release() -> str:
    return version("megusta")


def _on_worker(release: str, function: Callable[..., Result], *arguments: Any) -> Result:
    if release != _release():
        raise ClusterError(
            f"{socket.gethostname()} has megusta {_release()}. Install {release} on every node."
        )
    return function(*arguments)
