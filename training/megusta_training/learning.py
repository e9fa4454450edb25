"""From a data set to a model: split, fit signals out of fold, fit the network, calibrate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log, track
from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.model import Calibration, Model
from megusta_recommender.model.ranker import Ranker
from megusta_training.calibration import calibrated
from megusta_training.examples import Examples, rated_pairs
from megusta_training.lists import ranked_lists
from megusta_training.material import Fitted, Material
from megusta_training.splitting import Fold, folds

FEWEST_REVIEWS = 10
MOST_LISTS = 40_000
MOST_PAIRS = 500_000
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
        if len(reviews) < FEWEST_REVIEWS or np.count_nonzero(evidence.counts) < 2:
            raise TooLittleData(
                f"There are {len(reviews)} reviews of {np.count_nonzero(evidence.counts)} restaurants. "
                f"Training needs at least {FEWEST_REVIEWS} reviews and 2 restaurants."
            )
        # The more places have no review, the more the network practises on such places.
        hiding = float(np.clip((evidence.counts[:-1] == 0).mean(), LEAST_HIDDEN, MOST_HIDDEN))
        hiding *= bool({"photos", "cuisine", "distance"} & set(material.signals))
        region, everything = evidence.region[:-1], np.ones(len(reviews), bool)
        (held_out,) = folds(reviews, everything, region, 1, settings.validation, hiding / 2, settings.seed)
        tunes = (
            np.random.default_rng(settings.seed).random(len(material.dataset.user_ids))[reviews.user] < 0.5
        )
        inner = folds(
            reviews, held_out.known, region, settings.folds, 1 / settings.folds, hiding, settings.seed
        )
        return cls(held_out, held_out.asked & tunes, held_out.asked & ~tunes, inner)


@dataclass(frozen=True)
class Curve:
    """How one output learned."""

    output: str
    training: list[float]  # the loss after each epoch
    validation: list[float]  # before the first epoch, then after each
    id_dropout: float
    photo_dropout: float


@dataclass(frozen=True)
class Learned:
    material: Material
    split: Split
    before_refit: (
        Model  # it knows `split.held_out.known`, was tuned on `split.tuning`, and never met the rest
    )
    curves: list[Curve]
    calibration: Calibration | None  # on all that was held out

    @cached_property
    def refitted(self) -> Model:
        """The model to publish: the same network, with signals from every review."""
        fitted = self.material.fit(np.ones(len(self.material.dataset.reviews), bool))
        return assembled(self.material, fitted, self.before_refit.ranker, self.calibration)


def assembled(material: Material, fitted: Fitted, ranker: Ranker, calibration: Calibration | None) -> Model:
    candidates = material.settings.candidates
    return Model(
        fitted.panel, fitted.shortlist, ranker, material.words, material.looks, candidates, calibration
    )


def examples_of(
    material: Material, fitted: Fitted, asked: Mask, hidden: Mask, share: float
) -> tuple[Examples, Examples]:
    """Lists and rated pairs, at most `share` of what a training may hold."""
    dataset, settings = material.dataset, material.settings
    histories = Histories.of(dataset.reviews[asked], dataset.scale, len(dataset.user_ids))
    rng = np.random.default_rng([settings.seed, int(asked.argmax())])
    lists = ranked_lists(fitted, histories, hidden, settings.candidates, int(MOST_LISTS * share), rng)
    return lists, rated_pairs(fitted, histories, int(MOST_PAIRS * share), rng)


def learn(material: Material, split: Split) -> Learned:
    settings, dataset = material.settings, material.dataset
    log.info("Fitting signals out of fold: %s", ", ".join(material.signals))
    parts = [
        examples_of(material, material.fit(fold.known), fold.asked, fold.hidden, 1 / len(split.folds))
        for fold in track(split.folds, "Folds")
    ]
    lists, pairs = (Examples.joined(kind) for kind in zip(*parts, strict=True))
    del parts
    fitted = material.fit(split.held_out.known)
    tuning_lists, tuning_pairs = examples_of(material, fitted, split.tuning, split.held_out.hidden, 0.2)
    _, reported_pairs = examples_of(material, fitted, split.reported, split.held_out.hidden, 0.2)

    # Keras takes seconds to import, so bad input is refused before it is.
    from megusta_training.backend import device
    from megusta_training.export import exported
    from megusta_training.fitting import RELEVANCE, fit_output, like_output

    log.info(
        "Training the network on %s: %s lists, %s rated pairs", device(), f"{len(lists):,}", f"{len(pairs):,}"
    )
    sizes = (len(dataset.user_ids), len(dataset.restaurants))
    likes, class_weights = like_output(pairs, settings.network)
    trained = {
        output.name: fit_output(output, training, tuning, sizes, settings.network, settings.seed)
        for output, training, tuning in ((likes, pairs, tuning_pairs), (RELEVANCE, lists, tuning_lists))
    }
    ranker = exported(trained["like"].network, trained["relevance"].network)

    def calibration(held_out: Examples) -> Calibration | None:
        if np.isnan(dataset.reviews.rating).all():
            return None
        if set(trained["like"].network.widths) == {"signals"}:
            # It has no input to memorise with, so the latest folds' pairs are fair too, and steady the fit.
            held_out = Examples.joined([held_out, pairs[: 3 * len(held_out)]])
        return calibrated(like_logits(ranker, held_out), held_out.target[:, 0], class_weights)

    curves = [
        Curve(
            name,
            each.training_losses,
            each.validation_losses,
            each.network.dropouts.ids,
            each.network.dropouts.photo,
        )
        for name, each in trained.items()
    ]
    before_refit = assembled(material, fitted, ranker, calibration(tuning_pairs))
    return Learned(
        material, split, before_refit, curves, calibration(Examples.joined([tuning_pairs, reported_pairs]))
    )


def like_logits(ranker: Ranker, pairs: Examples) -> Floats:
    if not len(pairs):
        return np.zeros(0, np.float32)
    signals, photo = pairs.signals.astype(np.float32), pairs.photo.astype(np.float32)
    return ranker.logits(signals, pairs.user, pairs.place, photo)[:, 0, 0]
