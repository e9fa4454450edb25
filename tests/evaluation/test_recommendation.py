"""What the report advises, and how it words evidence that disagrees."""

import pytest

from megusta_training.evaluation import verdict
from megusta_training.evaluation.recommendation import recommend
from megusta_training.evaluation.report import Comparison

LEADS = {"better": (0.05, 1.0), "barely": (0.02, 0.98), "level": (0.0, 0.5), "worse": (-0.05, 0.0)}
ROLES = {"EASE": "baseline", "v1": "version", "today's system": "against"}


def compared(rival, outcome, figure="ndcg10"):
    role = ROLES.get(rival, "ablation")
    if outcome == "too few":
        return Comparison(figure, rival, role, 0.5, 0.1, 3, None, outcome)
    lead, ahead = LEADS[outcome]
    interval, outcome = (lead - 0.019, lead + 0.019), outcome.replace("barely", "better")
    return Comparison(figure, rival, role, 0.5 + lead, 0.5, 400, interval, outcome, ahead)


@pytest.mark.parametrize(
    ("outcomes", "decision", "certainty", "told"),
    [
        ([("EASE", "better")], "ship", "high", "better than the best baseline (EASE)"),
        ([("EASE", "barely")], "ship", "moderate", "980 of 1,000"),
        ([("EASE", "level")], "cannot tell", "low", "A/B test"),
        ([("EASE", "worse")], "do not ship", "high", "worse than the best baseline"),
        ([("EASE", "too few")], "cannot tell", "low", "Too few"),
        ([("EASE", "level"), ("v1", "better")], "ship", "high", "ahead of v1"),
        ([("EASE", "worse"), ("v1", "better")], "do not ship", "high", "worse than the best baseline"),
        ([("EASE", "better"), ("v1", "level")], "cannot tell", "low", "level with v1"),
        ([("EASE", "better"), ("v1", "worse")], "do not ship", "high", "worse than v1"),
        ([("EASE", "better"), ("v1", "better"), ("v1", "worse", "auc")], "cannot tell", "low", "mixed"),
        ([("EASE", "better"), ("v1", "level"), ("v1", "worse", "auc")], "do not ship", "high", "like AUC"),
        ([("EASE", "better"), ("today's system", "too few")], "cannot tell", "low", "with today's system"),
    ],
)
def test_the_recommendation(outcomes, decision, certainty, told):
    advice = recommend("v2", [compared(*each) for each in outcomes], "ndcg10", [], on_validation=False)
    assert (advice.decision, advice.certainty) == (decision, certainty)
    assert told in advice.reason + advice.evidence


@pytest.mark.parametrize("outcome", ["better", "worse"])
def test_a_system_that_may_have_seen_the_held_out_reviews_decides_nothing(outcome):
    comparisons = [compared("EASE", "better"), compared("today's system", outcome)]
    advice = recommend("v2", comparisons, "ndcg10", [], on_validation=True)
    assert advice.decision == "cannot tell" and "--test" in advice.reason


@pytest.mark.parametrize(
    ("without", "shuffled", "outcome"),
    [("better", "better", "better"), ("level", "level", "level"), ("better", "level", "mixed")],
)
def test_photos_that_beat_one_ablation_alone_are_mixed_evidence(without, shuffled, outcome):
    (finding,) = verdict.on_photos([compared("without photos", without), compared("shuffled", shuffled)])
    assert finding.outcome == outcome and ("no difference" in finding.text) == (outcome == "level")
