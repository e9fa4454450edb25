"""Rewrites HOME without its erased users every few hours, so that this never waits for a training.

The work is done by a process of its own, as it reads whole versions and must not slow a worker's answers.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

from megusta_common.errors import MegustaError
from megusta_common.files import file_lock
from megusta_common.progress import log
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.locations import local_folder, open_home
from megusta_service.settings import Settings

SWEEP_SECONDS = 6 * 60 * 60  # so that one which fails is made again within the day
_DATABASE = "MEGUSTA_DATABASE"  # other users can read a command line, but not a variable


class ErasureSweeps:
    """Schedules the sweeps by a stamp in HOME, so that workers, replicas and restarts share one schedule."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._stamp = settings, Home(local_folder(settings.home)).last_erasure_sweep

    def claim(self) -> bool:
        """Returns True, in one worker, when a sweep is due."""
        if self._is_due():
            with suppress(OSError), file_lock(self._stamp.with_suffix(".lock"), patience=0):
                if self._is_due():
                    self._stamp.touch()
                    return True
        return False

    def run(self) -> None:
        """Runs one sweep in a child process, and logs what went wrong."""
        process = subprocess.run(
            [sys.executable, "-P", "-m", __name__, self._settings.home],
            env=os.environ | {_DATABASE: self._settings.database or ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if process.returncode > 0:
            log.error("Erased users could not be removed from old versions. %s", process.stderr.strip())
        elif process.stderr:
            log.warning("%s", process.stderr.strip())

    def _is_due(self) -> bool:
        try:
            return abs(time.time() - self._stamp.stat().st_mtime) > SWEEP_SECONDS
        except OSError:
            return True


if __name__ == "__main__":
    try:
        open_home(sys.argv[1], os.environ[_DATABASE]).remove_erased()
    except (MegustaError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:  # the server is being stopped
        pass
