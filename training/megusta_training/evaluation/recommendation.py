"""Decides from the comparisons whether a version should be shipped, and how sure that is."""

from collections.abc import Sequence

from megusta_training.evaluation.bootstrap import FEWEST_UNITS, RESAMPLES
from megusta_training.evaluation.holdout import OTHER_SYSTEMS
from megusta_training.evaluation.report import Comparison, Decision, Metric, Recommendation
from megusta_training.evaluation.verdict import NAMES, best_baseline, headline, rival_name, sentence, units

# As a share of the metric. Many users make any gap significant, even one that another seed would close.
SMALLEST_LOSS = 0.02
NEARLY_ALL = 0.995  # of the resamples, for a high certainty


def recommend(
    version: str,
    comparisons: Sequence[Comparison],
    main: Metric,
    refusals: Sequence[str],
    on_validation: bool,
) -> Recommendation:
    """A version should beat what it would replace on the main metric, and be clearly worse in no other.

    With nothing to replace it should beat the best baseline, and it may never lose to that.
    """
    if refusals:
        evidence = "The gate's checks come first, however good the figures below may look."
        return Recommendation(
            "do not ship", "The promotion gate refused it.", "high", evidence, list(refusals)
        )
    on_main = [each for each in comparisons if each.figure == main]
    baseline, incumbents = best_baseline(on_main), [each for each in on_main if each.role in OTHER_SYSTEMS]
    if not baseline or not all(each.interval for each in (baseline, *incumbents)):
        scarce = next((each for each in incumbents if not each.interval), None)
        reason = (
            f"Too few held-out reviews allow a comparison with {scarce.rival if scarce else 'a baseline'}."
        )
        return Recommendation(
            "cannot tell", reason, "low", f"A comparison takes {FEWEST_UNITS} users or places."
        )

    standing = f"{headline(version, comparisons, main)}."
    # Today's system may have seen the reviews that were held out of DATA.
    unfair = [each for each in incumbents if each.role == "against" and on_validation]
    losses = [
        each
        for each in clear_losses(comparisons)
        if each is baseline or each.role == "version" or (each.role == "against" and not unfair)
    ]
    deciding = min(incumbents or [baseline], key=lambda each: each.ahead or 0)
    if losses:
        objections, lost = list(map(sentence, losses)), min(losses, key=lambda each: each.figure != main)
        if lost.figure != main:
            standing += f" It is clearly worse than {lost.rival} in {NAMES[lost.figure]}."
        if lost.figure != main and deciding.outcome == "better":
            return _resting_on(deciding, "cannot tell", f"The evidence is mixed. {standing}", objections)
        return _resting_on(lost, "do not ship", standing, objections)
    if unfair:
        standing += " But today's system may have seen these reviews, so compare them again with --test."
        return _resting_on(unfair[0], "cannot tell", standing, [])
    if deciding.outcome == "better":
        return _resting_on(deciding, "ship", standing, [])
    standing += " The difference could be luck. More held-out reviews, or an A/B test, can settle it."
    return _resting_on(deciding, "cannot tell", standing, [])


def clear_losses(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Returns the comparisons that are lost beyond noise, and by more than `SMALLEST_LOSS`."""
    likes_found = {each.rival: each.ratio for each in comparisons if each.figure == "ndcg10"}

    def is_large(loss: Comparison) -> bool:
        if loss.figure != "ndcl10":
            return loss.ratio < 1 - SMALLEST_LOSS
        # Lists that find more of where people go find more of their dislikes too.
        return loss.ratio > (1 + SMALLEST_LOSS) * max(likes_found.get(loss.rival, 1), 1)

    return [each for each in comparisons if each.outcome == "worse" and is_large(each)]


def _resting_on(lead: Comparison, decision: Decision, reason: str, objections: list[str]) -> Recommendation:
    assert lead.interval and lead.ahead is not None
    evidence = (
        f"It is ahead of {rival_name(lead)} in {lead.ahead * RESAMPLES:,.0f} of {RESAMPLES:,} resamples of "
        f"{units(lead)}. The difference in {NAMES[lead.figure]} is {lead.ours - lead.theirs:+.4f}, "
        f"with a 95% interval from {lead.interval[0]:+.4f} to {lead.interval[1]:+.4f}."
    )
    if decision == "cannot tell":
        return Recommendation(decision, reason, "low", evidence, objections)
    is_sure = max(lead.ahead, 1 - lead.ahead) >= NEARLY_ALL
    return Recommendation(decision, reason, "high" if is_sure else "moderate", evidence, objections)
