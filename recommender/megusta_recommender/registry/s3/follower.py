"""Does a serving process's work with the bucket in the background, so that no request has to."""

import atexit
import threading
from collections.abc import Callable, Sequence

from megusta_common.errors import MegustaError
from megusta_common.progress import log

POLL_SECONDS = 1.0
STOP_PATIENCE = 2.0  # seconds; a download that is left running is safe to kill


class Job:
    """Runs a function every second in a thread of its own, so that a slow one holds up no other."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._failure = work, ""
        self._wanted, self._stopped = threading.Event(), False
        self._thread = threading.Thread(target=self._repeat, name="bucket follower", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped = True
        self.wake()
        self._thread.join(STOP_PATIENCE)

    def run(self) -> None:
        """Runs the function once. A failure is logged, unless it is the same as the last."""
        failure = ""
        try:
            self._work()
        except (MegustaError, OSError) as error:
            failure = str(error)
        except Exception as error:  # whatever it is, the thread must go on
            failure = f"Following the bucket failed with {type(error).__name__}."
        if failure and failure != self._failure:
            log.error("%s", failure)
        self._failure = failure

    def _repeat(self) -> None:
        while not self._stopped:
            self._wanted.clear()
            self.run()
            if not self._stopped:
                self._wanted.wait(POLL_SECONDS)


class Follower:
    """Runs the jobs that bring changes from the bucket, and those that also carry deletions to it."""

    def __init__(
        self, incoming: Sequence[Callable[[], None]], outgoing: Sequence[Callable[[], None]]
    ) -> None:
        self._incoming, self._outgoing = [Job(work) for work in incoming], [Job(work) for work in outgoing]
        atexit.register(self.close)

    def wake(self) -> None:
        for job in self._outgoing:
            job.wake()

    def close(self) -> None:
        """Stops the jobs, after a last try at sending what is left."""
        atexit.unregister(self.close)
        for job in *self._incoming, *self._outgoing:
            job.stop()
        for job in self._outgoing:
            job.run()
