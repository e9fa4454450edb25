"""A restaurant recommender that learns from reviews and photos."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from megusta_common.errors import MegustaError
from megusta_recommender.data.options import ReadOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from megusta.tables import Tables
    from megusta_recommender.api.recommender import Recommender
    from megusta_training.evaluation.report import Report
    from megusta_training.experiments.report import ExperimentReport
    from megusta_training.pipeline import Outcome

__all__ = [
    "MegustaError",
    "ReadOptions",
    "evaluate",
    "experiment",
    "load",
    "read",
    "train",
    "write_sample_city",
]


def train(
    data: "str | Path | DataFrame",
    home: str | Path,
    *,
    restaurants: "DataFrame | None" = None,
    photos: "DataFrame | None" = None,
    config: str | Path | None = None,
    reading: ReadOptions | None = None,
    promote: bool = True,
    database: str | None = None,
    ray: str | None = None,
    **settings: Any,
) -> "Outcome":
    """Trains on a DATA folder, a reviews file or a frame of reviews, and publishes a version into `home`.

    `restaurants` and `photos` are frames with the columns of restaurants.csv and photos.csv. Other keywords
    are settings, and beat those in the `config` file:

        megusta.train("city", "home", seed=1, network={"epochs": 4})

    A version that should not replace the current one is left staged, and the result's `refusals` say why.
    `ray` is the address of a Ray cluster to embed the photos on.
    """
    from megusta_embeddings.cluster import use_cluster
    from megusta_recommender.registry.locations import open_home
    from megusta_training import pipeline
    from megusta_training.photo_embedding import encoder_of
    from megusta_training.settings import Settings

    opened = open_home(home, database)
    validated = Settings.read(Path(config) if config else None, reading, encoder_of(opened), **settings)
    with use_cluster(ray):
        return pipeline.train(data, opened, validated, promote, restaurants, photos)


def evaluate(
    data: "str | Path | DataFrame",
    home: str | Path,
    *,
    test: "str | Path | DataFrame | None" = None,
    against: "str | Path | DataFrame | None" = None,
    out: str | Path | None = None,
    version: str | None = None,
    database: str | None = None,
    restaurants: "DataFrame | None" = None,
    photos: "DataFrame | None" = None,
    reading: ReadOptions | None = None,
) -> "Report":
    """Returns the offline report on a version, by default the current one. `out` gets it as HTML and JSON.

    megusta.evaluate("city", "home", test="later.csv").figures["ndcg10"]
    """
    from megusta_recommender.registry.locations import open_home
    from megusta_training.evaluation.offline import Evaluation
    from megusta_training.evaluation.page import write_report

    test, against = (Path(source) if isinstance(source, str) else source for source in (test, against))
    evaluation = Evaluation.of(
        data, open_home(home, database), version, against, reading, restaurants, photos
    )
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)  # before the long work, in case it cannot be
    report = evaluation.on_validation() if test is None else evaluation.on_test(test)
    if out:
        write_report(report, Path(out))
    return report


def experiment(
    grid: str | Path | Mapping[str, Any],
    *data: str | Path,
    test: str | Path | Sequence[str | Path] | None = None,
    out: str | Path = "experiment",
    reading: ReadOptions | None = None,
    ray: str | None = None,
) -> "ExperimentReport":
    """Trains a grid of settings on the first DATA, and its winner on any others. Call it again to resume.

    `grid` is a TOML file, "thesis", or such a file's content. `test` is a file for each DATA, in order.

        megusta.experiment({"stages": [{"name": "seeds", "vary": {"seed": [1, 2]}}]}, "city").summary()
    """
    from megusta_embeddings.cluster import use_cluster
    from megusta_training.experiments import pipeline
    from megusta_training.experiments.grid import Grid

    parsed = Grid.read(grid)
    # The file's tests are of the file's data.
    tests = [test] if isinstance(test, str | Path) else test or (() if data else parsed.tests)
    folders = [*map(Path, data or parsed.data)]
    with use_cluster(ray):
        return pipeline.run(parsed, folders, [*map(Path, tests)], reading, Path(out))


def load(home: str | Path, *, database: str | None = None) -> "Recommender":
    """Opens the recommender that `megusta serve` runs, which follows new versions and feedback.

        megusta.load("home").recommend(user_id="u1", limit=5).items

    Here as in `train` and `evaluate`, `database` is the URL of a live store in PostgreSQL, and `home` may
    then be s3://BUCKET/PREFIX.
    """
    from megusta_recommender.api.recommender import Recommender

    return Recommender.open(home, database)


def read(data: "str | Path | DataFrame", *, reading: ReadOptions | None = None) -> "Tables":
    """Returns DATA as training reads it: frames of `reviews`, `restaurants` and `photos`, and `findings`."""
    from megusta.tables import Tables
    from megusta_recommender.data.reader import read_data

    return Tables.of(*read_data(data, reading or ReadOptions()))


def write_sample_city(folder: str | Path, **sizes: int) -> Path:
    """Writes an invented city into a new DATA folder, and returns that folder.

    Its size can be given as `users`, `restaurants`, `reviews`, `orders` and `photos`, and its `seed` too.
    """
    from megusta_training import sample_city

    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise MegustaError(f"{folder} is not empty. Name a new folder for the sample city.")
    sample_city.write_sample_city(folder, **sizes)  # type: ignore[arg-type]
    return folder
