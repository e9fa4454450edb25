"""From a data set to a model: split, fit signals out of fold, fit the network, calibrate."""

from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log, track
from megusta_recommender.model.arrays import Floats, Mask
from megusta_recommender.model.histories import Histories
from megusta_recommender.model.model import PAIRS_AT_ONCE, Calibration, Model, Shown
from megusta_recommender.model.ranker import Ranker
from megusta_training.augmentation import grade_of_photos
from megusta_training.calibration import calibrated
from megusta_training.examples import Examples, rated_pairs, shown_pairs
from megusta_training.lists import ranked_lists
from megusta_training.material import Fitted, Material
from megusta_training.splitting import Fold, folds

FEWEST_REVIEWS = 10
FEWEST_SHOWN = 100  # review photos, for a network to learn from them
MOST_LISTS = 40_000
MOST_PAIRS = 500_000
LEAST_HIDDEN, MOST_HIDDEN = 0.03, 0.2  # of the places, in each fold

SHOWN = "like, given a photo"
# The outputs in the order in which the ranker gives them, and what each learns from.
EXAMPLES = {"like": "rated pairs", "relevance": "lists", SHOWN: "review photos"}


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
    before_refit: Model  # it knows `split.held_out.known`, was tuned on `split.tuning`, and met no other
    curves: list[Curve]
    calibration: Calibration | None  # on all that was held out
    shown: Shown | None  # likewise

    @cached_property
    def refitted(self) -> Model:
        """The model to publish: the same networks, with signals from every review."""
        fitted = self.material.fit(np.ones(len(self.material.dataset.reviews), bool))
        return replace(
            self.before_refit,
            panel=fitted.panel,
            shortlist=fitted.shortlist,
            calibration=self.calibration,
            shown=self.shown,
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
        examples["relevance"] = ranked_lists(fitted, histories, fold.hidden, settings.candidates, most, rng)
    examples["like"] = rated_pairs(fitted, histories, int(MOST_PAIRS * share), rng)
    if np.count_nonzero(~np.isnan(grade_of_photos(dataset))) >= FEWEST_SHOWN:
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
    settings, dataset = material.settings, material.dataset
    training = out_of_fold(material.before_fine_tuning or material, split)
    fitted = material.fit(split.held_out.known)
    tuning, reported = (
        examples_of(material, fitted, replace(split.held_out, asked=asked), 0.2)
        for asked in (split.tuning, split.reported)
    )

    # Keras takes seconds to import, so bad input is refused before it is.
    from megusta_training.backend import device
    from megusta_training.export import exported
    from megusta_training.fitting import RELEVANCE, fit_output, like_output

    counts = ", ".join(f"{len(examples):,} {EXAMPLES[name]}" for name, examples in training.items())
    log.info("Training the network on %s: %s", device(), counts)
    sizes = (len(dataset.user_ids), len(dataset.restaurants))
    outputs = {
        name: RELEVANCE if name == "relevance" else like_output(name, training[name], settings.network)
        for name in EXAMPLES
        if name in training
    }
    trained = {
        name: fit_output(output, training[name], tuning[name], sizes, settings.network, settings.seed)
        for name, output in outputs.items()
    }
    ranker = exported(*(each.network for name, each in trained.items() if name != SHOWN))
    shown_ranker = exported(trained[SHOWN].network) if SHOWN in trained else None

    def calibration(name: str, ranker: Ranker, held_out: list[dict[str, Examples]]) -> Calibration:
        pairs = Examples.joined([each[name] for each in held_out])
        if name != SHOWN and set(trained[name].network.widths) == {"signals"}:
            # It has no input to memorise with, so the latest folds' pairs are fair too, and steady the fit.
            pairs = Examples.joined([pairs, training[name][: 3 * len(pairs)]])
        return calibrated(like_logits(ranker, pairs), pairs.target[:, 0], outputs[name].class_weights)

    def calibrations(*held_out: dict[str, Examples]) -> tuple[Calibration | None, Shown | None]:
        return (
            None if np.isnan(dataset.reviews.rating).all() else calibration("like", ranker, [*held_out]),
            Shown(shown_ranker, calibration(SHOWN, shown_ranker, [*held_out])) if shown_ranker else None,
        )

    curves = [
        Curve(name, each.training_losses, each.validation_losses, *astuple(each.network.dropouts))
        for name, each in trained.items()
    ]
    parts = (fitted.panel, fitted.shortlist, ranker, material.words, material.looks, settings.candidates)
    before_refit = Model(*parts, *calibrations(tuning))
    return Learned(material, split, before_refit, curves, *calibrations(tuning, reported))


def like_logits(ranker: Ranker, pairs: Examples) -> Floats:
    def of(some: Examples) -> Floats:
        signals = some.signals.astype(np.float32)
        return ranker.logits(signals, some.user, some.place, some.photo.astype(np.float32))[:, 0, 0]

    parts = [of(pairs[start : start + PAIRS_AT_ONCE]) for start in range(0, len(pairs), PAIRS_AT_ONCE)]
    return np.concatenate([np.zeros(0, np.float32), *parts])
