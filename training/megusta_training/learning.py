"""From a data set to a model: split, fit signals out of fold, fit the network, calibrate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log, track
from megusta_recommender.data.outlook import too_little_data
from megusta_recommender.model.arrays import Mask
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.model import Model
from megusta_training.examples import LIKE, RELEVANCE, SHOWN, Examples, rated_pairs, shown_pairs
from megusta_training.lists import ranked_lists
from megusta_training.material import Fitted, Material
from megusta_training.splitting import Fold, folds

if TYPE_CHECKING:
    from megusta_training.outputs import Curve, Outputs

FEWEST_SHOWN = 100  # review photos, for a network to learn from them
MOST_LISTS = 40_000
MOST_PAIRS = 500_000
ENOUGH_ASKED = 2 * MOST_PAIRS  # reviews, in all folds together
LEAST_HIDDEN, MOST_HIDDEN = 0.03, 0.2  # of the places, in each fold


class TooLittleData(MegustaError):
    pass


@dataclass(frozen=True)
class Split:
    """The held-out reviews are halved by user: one half stops and calibrates, the other is reported."""

    held_out: Fold
    tuning: Mask
    reported: Mask
    folds: list[Fold]

    @classmethod
    def of(cls, material: Material) -> "Split":
        reviews, settings, evidence = material.dataset.reviews, material.settings, material.everything
        if why := too_little_data(material.dataset):
            raise TooLittleData(why)
        if not settings.network.signals and np.isnan(reviews.rating).all():
            raise TooLittleData("The thesis' network learns only from ratings, and the reviews have none.")
        # The more places have no review, the more the network practises on such places.
        hiding = float(np.clip((evidence.counts[:-1] == 0).mean(), LEAST_HIDDEN, MOST_HIDDEN))
        hiding *= bool({"photos", "cuisine", "distance"} & set(material.signals))
        region, everything = evidence.region[:-1], np.ones(len(reviews), bool)
        (held_out,) = folds(reviews, everything, region, 1, settings.validation, hiding / 2, settings.seed)
        tunes = (
            np.random.default_rng(settings.seed).random(len(material.dataset.user_ids))[reviews.user] < 0.5
        )
        if not settings.network.signals:  # nothing can see the future, so every review may be an example
            reviews = replace(reviews, day=np.full(len(reviews), np.nan))
        inner = folds(
            reviews, held_out.known, region, settings.folds, 1 / settings.folds, hiding, settings.seed
        )
        # On large data the first few folds hold all the examples that a training takes.
        enough = np.cumsum([np.count_nonzero(fold.asked) for fold in inner]).searchsorted(ENOUGH_ASKED) + 1
        return cls(held_out, held_out.asked & tunes, held_out.asked & ~tunes, inner[: max(int(enough), 2)])


@dataclass(frozen=True)
class Learned:
    material: Material
    split: Split
    before_refit: Model  # it knows `split.held_out.known`, was tuned on `split.tuning`, and met no other
    outputs: "Outputs"
    held_out: dict[str, Examples]

    @property
    def curves(self) -> "list[Curve]":
        return self.outputs.curves

    @cached_property
    def refitted(self) -> Model:
        """The model to publish: signals from every review, and the rest from all that was held out."""
        fitted = self.material.fit(np.ones(len(self.material.dataset.reviews), bool))
        return replace(
            self.before_refit,
            panel=fitted.panel,
            shortlist=fitted.shortlist,
            relevance=self.outputs.caught_up(self.held_out),
            calibration=self.outputs.calibration(self.held_out),
            shown=self.outputs.shown(self.held_out),
        )


def examples_of(
    material: Material, fitted: Fitted, fold: Fold, share: float, training: bool = False
) -> dict[str, Examples]:
    """For each output that is to be learned, at most `share` of what a training may hold."""
    dataset, settings = material.dataset, material.settings
    histories = Histories.of(dataset.reviews[fold.asked], dataset.scale, len(dataset.user_ids))
    rng = np.random.default_rng([settings.seed, int(fold.asked.argmax())])
    examples = {}
    if settings.network.signals:
        most = int(MOST_LISTS * share)
        examples[RELEVANCE] = ranked_lists(fitted, histories, fold.hidden, settings.candidates, most, rng)
    examples[LIKE] = rated_pairs(fitted, histories, int(MOST_PAIRS * share), rng)
    if np.count_nonzero(material.photos_rated) >= FEWEST_SHOWN:
        examples[SHOWN] = shown_pairs(material, fitted, fold.asked, int(MOST_PAIRS * share), rng, training)
    return examples


def out_of_fold(material: Material, split: Split) -> dict[str, Examples]:
    log.info("Fitting signals out of fold: %s", ", ".join(material.signals))
    parts = [
        examples_of(material, material.fit(fold.known), fold, 1 / len(split.folds), training=True)
        for fold in track(split.folds, "Folds")
    ]
    return {output: Examples.joined([part.pop(output) for part in parts]) for output in list(parts[0])}


def learn(material: Material, split: Split) -> Learned:
    training = out_of_fold(material.before_fine_tuning or material, split)
    fitted = material.fit(split.held_out.known)
    tuning, reported = (
        examples_of(material, fitted, replace(split.held_out, asked=asked), 0.2)
        for asked in (split.tuning, split.reported)
    )

    # Keras takes seconds to import, so bad input is refused before it is.
    from megusta_training.outputs import Outputs

    outputs = Outputs.fit(material, training, tuning)
    before_refit = Model(
        fitted.panel,
        fitted.shortlist,
        outputs.rankers[LIKE],
        outputs.rankers[RELEVANCE],
        material.words,
        material.looks,
        material.settings.candidates,
        outputs.calibration(tuning),
        outputs.shown(tuning),
        material.settings.dislike_cost,
    )
    held_out = {name: Examples.joined([tuning[name], reported[name]]) for name in tuning}
    return Learned(material, split, before_refit, outputs, held_out)
