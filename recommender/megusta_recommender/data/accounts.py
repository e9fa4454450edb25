"""Says how far an account is trusted, for training and for live events alike."""

UNPROVEN_UP_TO = (1, 4)  # reviews. The second finds accounts that were padded with a few others.


def account_weight(reviews: int) -> float:
    """Returns a weight that rises with an account's reviews, from 0 to 1 for one that is proven."""
    return min(reviews / (max(UNPROVEN_UP_TO) + 1), 1.0)
