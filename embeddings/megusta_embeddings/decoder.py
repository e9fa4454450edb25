"""Decodes a request's photos in a child process, whose memory and processor time the system limits.

A header does not tell what a file will cost: scans, tiles and metadata all count, and a thread that is
inside a decoder cannot be stopped. A process can be, and it does not hold its parent's interpreter lock.
"""

import atexit
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import msgspec

from megusta_embeddings.decoding import NO_MEMORY, PhotoError, PhotoTooLarge, decode_photo, to_jpeg, to_square

MEMORY = 500_000_000  # bytes, for one request
SECONDS, SECONDS_A_PHOTO = 10.0, 0.5  # of processor time: for one request, and more for each of its photos
# What fits in that memory. A plain JPEG is shrunk as it is read, and so needs no lower limit.
MEGAPIXELS = {
    "PNG": 64,
    "HEIC": 52,
    "progressive JPEG": 52,
    "progressive CMYK JPEG": 36,
    "AVIF": 36,
    "WebP": 25,
}
MOST_IDLE = 2  # processes kept for later requests, as one takes a tenth of a second to start


class _Job(msgspec.Struct):
    side: int
    margin: float | None  # with one the result is a square's RGB bytes, and without one a JPEG
    memory: int
    seconds: float


class _Outcome(msgspec.Struct):
    content: bytes = b""
    seconds: float = 0
    refusal: str = ""
    too_large: bool = False


class Decoder:
    """Decodes one request's photos within its memory and time, or else raises `PhotoTooLarge`."""

    def __init__(self, photos: Sequence[bytes]) -> None:
        self._memory = MEMORY - sum(map(len, photos))
        self._time_limit = self._seconds = SECONDS + SECONDS_A_PHOTO * len(photos)

    def decode_square(self, photo: bytes, side: int, margin: float) -> bytes:
        """Returns the bytes of the array that `decoding.decode_square` gives."""
        return self._run(photo, _Job(side, margin, self._memory, self._seconds))

    def reencode(self, photo: bytes, longest_side: int) -> bytes:
        """Returns what `decoding.reencode` gives."""
        return self._run(photo, _Job(longest_side, None, self._memory, self._seconds))

    def _run(self, photo: bytes, job: _Job) -> bytes:
        if job.seconds <= 0:  # the child's timer is too coarse to stop a quick photo
            raise self._out_of_time()
        child = _ChildProcess.acquire()
        try:
            if (outcome := child.run(job, photo)) is None:
                raise self._error_of_exit(child.process.wait())
            if outcome.refusal:
                raise (PhotoTooLarge if outcome.too_large else PhotoError)(outcome.refusal)
        except BaseException:
            child.close()  # a decoder that failed may have leaked
            raise
        child.release()
        self._memory -= len(outcome.content)
        self._seconds -= outcome.seconds
        return outcome.content

    def _out_of_time(self) -> PhotoTooLarge:
        cause = f"decoding is past this request's limit of {self._time_limit:g} seconds"
        return PhotoTooLarge(f"{cause}: send smaller photos, or fewer")

    def _error_of_exit(self, status: int) -> Exception:
        if status == -signal.SIGPROF:
            return self._out_of_time()
        if status in (-signal.SIGABRT, -signal.SIGSEGV):  # as some decoders end when they get no memory
            return PhotoTooLarge(f"{NO_MEMORY}, or is damaged")
        return ChildProcessError(f"The process that decodes photos ended with status {status}.")


class _ChildProcess:
    """A process that decodes. It ends when its connection closes, and so does not outlive its parent."""

    def __init__(self) -> None:
        self._connection, child_end = Pipe()
        # A fixed threshold makes glibc give a large photo's memory back, so the next has the same room.
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "MALLOC_MMAP_THRESHOLD_": "1000000"}
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=child_end.fileno(),
                env=os.environ | environment,
                process_group=0,  # Ctrl-C must not fail a request that is under way
            )

    @classmethod
    def acquire(cls) -> "_ChildProcess":
        """Returns an idle process that is still alive, or else a new one."""
        with suppress(IndexError):
            while (child := _idle.pop()).process.poll() is not None:
                child.close()
            return child
        return cls()

    def release(self) -> None:
        if len(_idle) < MOST_IDLE:
            _idle.append(self)
        else:
            self.close()

    def run(self, job: _Job, photo: bytes) -> _Outcome | None:
        """Returns the job's outcome, or None if the process died."""
        try:
            self._connection.send_bytes(msgspec.msgpack.encode(job))
            self._connection.send_bytes(photo)
            return msgspec.msgpack.decode(self._connection.recv_bytes(), type=_Outcome)
        except (EOFError, ConnectionError):
            return None

    def close(self) -> None:
        self._connection.close()
        self.process.kill()
        self.process.wait()


_idle: list[_ChildProcess] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _serve(parent: Connection) -> None:
    import pillow_heif
    from PIL import AvifImagePlugin

    # Each thread's stack would count against the memory limit.
    pillow_heif.options.DECODE_THREADS = AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to all, while requests still run
    with suppress(EOFError, ConnectionError):
        while True:
            job = msgspec.msgpack.decode(parent.recv_bytes(), type=_Job)
            parent.send_bytes(msgspec.msgpack.encode(_decode_within_limits(job, parent.recv_bytes())))


def _decode_within_limits(job: _Job, photo: bytes) -> _Outcome:
    old_limits, started = resource.getrlimit(resource.RLIMIT_AS), time.process_time()
    with suppress(ValueError):  # the limit is lower already, or this is macOS, which has none
        resource.setrlimit(resource.RLIMIT_AS, (job.memory, old_limits[1]))
    signal.setitimer(signal.ITIMER_PROF, job.seconds)
    try:
        image = decode_photo(photo, job.side, MEGAPIXELS)
        if job.margin is None:
            content = to_jpeg(image, job.side)
        else:
            content = to_square(image, job.side, job.margin).tobytes()
        return _Outcome(content, time.process_time() - started)
    except MemoryError:
        return _Outcome(refusal=NO_MEMORY, too_large=True)
    except PhotoError as error:
        return _Outcome(refusal=str(error), too_large=isinstance(error, PhotoTooLarge))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, old_limits)


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()))
