"""Starts granian, whose workers each build the app."""

import gc
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from megusta_common.errors import StoreUnreachable
from megusta_common.progress import log
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.core.kernels import compile_all
from megusta_service import admission, bodies, logs
from megusta_service.settings import Settings

# At most, in a worker. Whatever waits for a body or in a queue, 128 are left for lists and probes.
THREADS = 128 + bodies.MOST_WAITING + admission.MOST_ADMITTED
SHUTDOWN_SECONDS = 25


def serve(settings: Settings, when_ready: Callable[[Settings], None] | None = None) -> None:
    """Serves until SIGINT or SIGTERM, and returns once the requests under way are answered."""
    settings = settings.with_free_address()
    with suppress(StoreUnreachable):  # workers wait for it, and are not ready meanwhile
        Recommender.open(settings.home, settings.database).close()  # one clear error here, not one a worker
    threading.Thread(target=_announce, args=(settings, when_ready), daemon=True).start()
    # Counters are memory-mapped files, and a write to one on a full disk would kill the worker.
    shared_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="megusta-metrics-", dir=shared_memory) as counters:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        run_workers(partial(_build_app, settings), settings.host, settings.port, settings.workers)
    log.info("Stopped.")


def run_workers(build_app: Callable[[], Any], host: str, port: int, workers: int) -> None:
    """Runs granian. Each worker is a new process, which calls `build_app` and listens when that returns."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    # With an arena a thread, glibc would keep a few megabytes more for each thread that loaded a version.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    Granian(
        "megusta",
        address=host,
        port=port,
        interface=Interfaces.WSGI,
        http=HTTPModes.http1,
        workers=workers,
        blocking_threads=THREADS,
        backpressure=1024,
        respawn_failed_workers=True,
        workers_kill_timeout=SHUTDOWN_SECONDS,
        log_level=LogLevels.error,
        log_dictconfig=logs.CONFIG,
    ).serve(target_loader=partial(_start_worker, build_app), wrap_loader=False)


def _start_worker(build_app: Callable[[], Any]) -> Any:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback from Ctrl-C while it loads
    signal.signal(signal.SIGURG, lambda *_: None)
    threading.Thread(target=_keep_stoppable, args=(threading.get_ident(),), daemon=True).start()
    return build_app()


def _keep_stoppable(main_thread: int) -> None:
    """Wakes the worker's main thread so that it sees signals, and stops it once its parent is gone.

    Granian's worker sleeps in its main thread until a signal reaches that thread, and of two signals at once,
    as from Ctrl-C and the parent, both may go to another. A parent that was killed sends none, which would
    leave the port held for good.
    """
    parent = multiprocessing.parent_process()
    assert parent is not None
    while parent.is_alive():
        signal.pthread_kill(main_thread, signal.SIGURG)
        parent.join(0.2)
    signal.pthread_kill(main_thread, signal.SIGTERM)


def _build_app(settings: Settings) -> Any:
    # prometheus-client reads its folder's name as it is imported, so only workers import it.
    from megusta_service.app import App

    compile_all()
    gc.freeze()  # so that no collection walks the libraries' objects again
    return App(settings)


def _announce(settings: Settings, when_ready: Callable[[Settings], None] | None) -> None:
    """Waits until a worker listens, then logs the address and calls `when_ready`."""
    while True:
        time.sleep(0.1)
        try:
            socket.create_connection(settings.local_address).close()
            break
        except ConnectionError:
            continue
    fields = {"home": str(settings.home), "workers": settings.workers, "key": bool(settings.keys.full)}
    log.info("Serving on %s", settings.url, extra={"fields": fields})
    if when_ready:
        when_ready(settings)
