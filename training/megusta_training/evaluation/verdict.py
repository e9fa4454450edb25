"""Puts the comparisons into plain words."""

from collections.abc import Iterator, Mapping, Sequence

from megusta_recommender.data.report import pluralise
from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation.baselines import POPULAR
from megusta_training.evaluation.holdout import OTHER_SYSTEMS
from megusta_training.evaluation.report import Comparison, Finding, Metric, Outcome

NAMES: dict[Metric, str] = {
    "next_ndcg10": "the next visit's NDCG@10",
    "return_ndcg10": "returns' NDCG@10",
    "first_visit_ndcg10": "first visits' NDCG@10",
    "ndcg10": "NDCG@10",
    "ndcg10_new_users": "new users' NDCG@10",
    "rank_auc": "new places' rank AUC",
    "auc": "like AUC",
    "b_score": "B-score",
    "ndcl10": "NDCL@10",
}
SUBJECTS: dict[Metric, str] = {
    "next_ndcg10": "At telling the next visit, it is",
    "return_ndcg10": "On returns, it is",
    "first_visit_ndcg10": "On first visits, it is",
    "ndcg10": "Its lists are",
    "ndcg10_new_users": "Its lists for new users are",
    "rank_auc": "Its order of new places is",
    "auc": "Its like score is",
    "ndcl10": "At keeping disliked restaurants out of lists, it is",
}
QUESTIONS: dict[Metric, str] = {
    "next_ndcg10": "Does it know where someone goes next?",
    "return_ndcg10": "Does it know where they go back to?",
    "first_visit_ndcg10": "Does it know where they go for the first time?",
    "ndcg10": "Do its lists hold what users went on to like?",
    "ndcg10_new_users": "Does it serve new users?",
    "rank_auc": "Can it rank places that have no reviews?",
    "auc": "Can it tell a like from a dislike?",
    "ndcl10": "Does it keep dislikes out of lists?",
}
ON_PHOTOS, GIVEN_PHOTO = "Do photos help?", "Does a review's own photo help?"
MOST_NAMED = 5
RELATIONS = {"better": "better than", "worse": "worse than", "level": "level with"}
PHOTO_EFFECTS: dict[Outcome, str] = {
    "better": "improve",
    "worse": "worsen",
    "level": "make no difference beyond noise to",
}


def headline(version: str, comparisons: Sequence[Comparison], metric: Metric) -> str:
    """Says how the version stands on one metric, against the best baseline and any other system."""
    main = [each for each in comparisons if each.figure == metric and each.interval]
    if not (best := best_baseline(main)):
        return f"There are too few held-out reviews to judge {version}"
    rivals = [*(each for each in main if each.role in OTHER_SYSTEMS), best]
    parts = [f"{RELATIONS[each.outcome]} {rival_name(each)}" for each in rivals]
    return f"{version} is {', and '.join(parts)}" + (" on new places" if metric == "rank_auc" else "")


def findings(
    comparisons: Sequence[Comparison], main: Metric, unmeasured: Mapping[Metric, Finding]
) -> Iterator[Finding]:
    """Describes the main metric against each kind of rival.

    The other metrics are described against the best baseline, and against another system only if they differ.
    """
    for metric in sorted(QUESTIONS, key=lambda metric: metric != main):
        rivals = [each for each in comparisons if each.figure == metric and each.interval]
        told = [
            (each, sentence(each))
            for each in rivals
            if each.role in OTHER_SYSTEMS and (metric == main or each.outcome != "level")
        ]
        if best := best_baseline(rivals):
            told.append((best, sentence(best, rival_name(best))))
        if metric == main:
            told += [
                (each, sentence(each)) for each in rivals if each.rival == POPULAR.name and each is not best
            ]
        yield from (Finding(QUESTIONS[metric], each.outcome, text) for each, text in told)
        if not told and metric in unmeasured:
            yield unmeasured[metric]


def on_photos(comparisons: Sequence[Comparison], question: str = ON_PHOTOS) -> Iterator[Finding]:
    """Photos help, harm or do nothing only if every ablation says so. Otherwise the evidence is mixed."""
    ablations = [each for each in comparisons if each.role == "ablation" and each.interval]
    subject = "Photos" if question == ON_PHOTOS else "Reviews' own photos"
    agreed: dict[Outcome, list[str]] = {}
    for metric, name in NAMES.items():
        own = [each for each in ablations if each.figure == metric]
        if len({each.outcome for each in own}) > 1:
            sides = ", but ".join(f"{RELATIONS[each.outcome]} “{each.rival}”" for each in own)
            yield Finding(
                question, "mixed", f"On {name} the evidence on {subject.lower()} is mixed: {sides}."
            )
        elif own:
            agreed.setdefault(own[0].outcome, []).append(name)
    for outcome, effect in PHOTO_EFFECTS.items():
        if names := agreed.get(outcome):
            yield Finding(question, outcome, f"{subject} {effect} {' and '.join(names)}.")


def sentence(comparison: Comparison, rival: str | None = None) -> str:
    """Describes one comparison, with its figures and whether it is beyond noise."""
    metric, ours, theirs = comparison.figure, comparison.ours, comparison.theirs
    rival = rival or (
        f"the {POPULAR.name} baseline" if comparison.rival == POPULAR.name else comparison.rival
    )
    change = f" ({ours / theirs - 1:+.0%})" if theirs and "ndc" in metric else ""
    measure = "NDCG@10" if "ndcg" in metric else "NDCL@10" if metric == "ndcl10" else "AUC"
    noise = "within" if comparison.outcome == "level" else "beyond"
    return (
        f"{SUBJECTS[metric]} {RELATIONS[comparison.outcome]} {rival}: "
        f"{measure} {ours:.3f} against {theirs:.3f}{change}, {noise} noise on {units(comparison)}."
    )


def units(comparison: Comparison) -> str:
    return pluralise(comparison.units, "place" if comparison.figure == "rank_auc" else "user")


def on_suspect_crowds(crowds: Sequence[SuspectCrowd]) -> list[str]:
    """Returns one sentence that names the largest suspect crowds, or none."""
    if not crowds:
        return []
    names = [
        f"{crowd.name} ({crowd.restaurant_id})" if crowd.name else crowd.restaurant_id
        for crowd in crowds[:MOST_NAMED]
    ]
    names += [f"{len(crowds) - MOST_NAMED} more"] * (len(crowds) > MOST_NAMED)
    reviews = pluralise(sum(crowd.reviews for crowd in crowds), "review")
    return [
        f"Training left out {reviews} from unusual crowds of new accounts, which may be fake, "
        f"at {pluralise(len(crowds), 'restaurant')}: {', '.join(names)}."
    ]


def best_baseline(comparisons: Sequence[Comparison]) -> Comparison | None:
    baselines = (each for each in comparisons if each.role == "baseline")
    return max(baselines, key=lambda each: each.theirs, default=None)


def rival_name(comparison: Comparison) -> str:
    is_one_of_many = comparison.role == "baseline" and "ndcg" in comparison.figure
    return f"the best baseline ({comparison.rival})" if is_one_of_many else comparison.rival
