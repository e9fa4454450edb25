"""Puts the comparisons into plain words."""

from collections.abc import Sequence

from megusta_recommender.data.report import pluralise
from megusta_training.dataset.shilling import SuspectCrowd
from megusta_training.evaluation.baselines import POPULAR
from megusta_training.evaluation.holdout import OTHER_SYSTEMS
from megusta_training.evaluation.report import Comparison, Metric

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
MOST_NAMED = 5
RELATIONS = {"better": "better than", "worse": "worse than", "level": "level with"}


def headline(version: str, comparisons: Sequence[Comparison], metric: Metric) -> str:
    """Says how the version stands on one metric, against the best baseline and any other system."""
    main = [each for each in comparisons if each.figure == metric and each.interval]
    if not (best := _best_baseline(main)):
        return f"There are too few held-out reviews to judge {version}"
    rivals = [*(each for each in main if each.role in OTHER_SYSTEMS), best]
    parts = [f"{RELATIONS[each.outcome]} {_rival(each)}" for each in rivals]
    return f"{version} is {', and '.join(parts)}" + (" on new places" if metric == "rank_auc" else "")


def sentences(comparisons: Sequence[Comparison], main: Metric) -> list[str]:
    """Describes the main metric against each kind of rival.

    The other metrics are described against the best baseline, and against another system only if they differ.
    """
    lines = []
    for metric in sorted(NAMES, key=lambda metric: metric != main):
        rivals = [each for each in comparisons if each.figure == metric and each.interval]
        lines += [
            sentence(each)
            for each in rivals
            if each.role in OTHER_SYSTEMS and (metric == main or each.outcome != "level")
        ]
        if best := _best_baseline(rivals):
            lines.append(sentence(best, _rival(best)))
        if metric == main:
            lines += [sentence(each) for each in rivals if each.rival == POPULAR.name and each is not best]
    return lines + _on_photos([each for each in comparisons if each.role == "ablation" and each.interval])


def _on_photos(ablations: Sequence[Comparison]) -> list[str]:
    """Photos count as helping, or harming, only if they do so against both ablations."""
    effects: dict[str, list[str]] = {}
    for metric, name in NAMES.items():
        if outcomes := {each.outcome for each in ablations if each.figure == metric}:
            effect = "raise" if outcomes == {"better"} else "lower" if outcomes == {"worse"} else None
            effects.setdefault(effect or "make no difference beyond noise to", []).append(name)
    parts = [f"{effect} {' and '.join(names)}" for effect, names in effects.items()]
    return [f"Photos {'; they '.join(parts)}."] if parts else []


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
        f"{measure} {ours:.3f} against {theirs:.3f}{change}, "
        f"{noise} noise on {pluralise(comparison.units, 'place' if metric == 'rank_auc' else 'user')}."
    )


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


def _best_baseline(comparisons: Sequence[Comparison]) -> Comparison | None:
    baselines = (each for each in comparisons if each.role == "baseline")
    return max(baselines, key=lambda each: each.theirs, default=None)


def _rival(comparison: Comparison) -> str:
    is_one_of_many = comparison.role == "baseline" and "ndcg" in comparison.figure
    return f"the best baseline ({comparison.rival})" if is_one_of_many else comparison.rival
