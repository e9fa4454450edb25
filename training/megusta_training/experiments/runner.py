"""Runs the trials that are not finished: one after another here, or all at once on a cluster."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings import cluster
from megusta_embeddings.cache import embed_photos
from megusta_training.encoders import PRETRAINED, exported
from megusta_training.experiments.grid import Table, settings_of
from megusta_training.experiments.splits import City
from megusta_training.experiments.trial import Result, Trial


class Runner:
    """Runs an experiment's trials, and reuses the results that its folder already holds."""

    def __init__(self, folder: Path, trials: int) -> None:
        self._folder, self._trials, self._number = folder.absolute(), trials, 0
        (self._folder / "trials").mkdir(parents=True, exist_ok=True)

    def results(self, city: City, candidates: list[tuple[str, Table]]) -> list[Result | str]:
        """Returns, for each name and its settings, the trial's result or why there is none."""
        fingerprint = city.fingerprint()
        trials = [self._trial(table, fingerprint) for _, table in candidates]
        distinct = {trial.key: trial for trial in trials if isinstance(trial, Trial)}
        outcomes: dict[str, Result | str] = {
            key: result for key in distinct if (result := distinct[key].load_result())
        }
        pending = _start_trials([trial for key, trial in distinct.items() if key not in outcomes], city)
        for (name, _), trial in zip(candidates, trials, strict=True):
            self._number += 1
            log.info("Trial %d of %d: %s", self._number, self._trials, name)
            if isinstance(trial, str):
                log.warning("It cannot be trained: %s", trial)
            elif trial.key in outcomes:
                log.info("It has been run before.")
            else:
                outcomes[trial.key] = _outcome(pending[trial.key])
        return [trial if isinstance(trial, str) else outcomes[trial.key] for trial in trials]

    def _trial(self, table: Table, fingerprint: str) -> Trial | str:
        try:
            return Trial.of(settings_of(table), fingerprint, self._folder)
        except MegustaError as error:  # it does not go with what an earlier stage chose
            return str(error)


def _outcome(wait: Callable[[], Result]) -> Result | str:
    try:
        return wait()
    except MegustaError as error:
        log.warning("It failed: %s", error)
        return str(error)


def _start_trials(trials: list[Trial], city: City) -> dict[str, Callable[[], Result]]:
    """Starts the trials if there is a cluster. Returns, by key, a function that waits for each result."""
    workers = cluster.current()
    if not workers or not trials:
        return {trial.key: partial(trial.run, city) for trial in trials}
    _embed_once(trials, city)
    shared, gpu = workers.shared(city), workers.count("GPU") > 0
    return {trial.key: workers.start(trial.run, shared, gpu=gpu) for trial in trials}


def _embed_once(trials: list[Trial], city: City) -> None:
    """Fills the vector cache first, or trials that begin together would each embed every photo."""
    names = {each.settings.encoder for each in trials if each.settings.use_photos}
    for name in sorted(names & set(PRETRAINED)) if city.photos else ():
        try:
            embed_photos(list(city.photos), exported(name), trials[0].home.vector_cache)
        except MegustaError as error:
            log.warning("The trials are left to embed with %s themselves: %s", name, error)
