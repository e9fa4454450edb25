"""Adds up what words, meaning and photos say of each restaurant, and keeps the good matches.

The scores are summed, and not fused by rank, so that the best of bad matches stays bad.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.search.encoders import CAPTIONS, SENTENCES

KEYWORDS, WHOLE_NAME, PHOTOS = "keywords", "whole name", "photos"
PROSE = "prose"  # descriptions and reviews, of which the sentence encoder understands more than of a name


class Scale(NamedTuple):
    """Puts one source's scores on the common scale."""

    floor: float  # up to here a score is noise
    weight: float  # of the part above the floor
    plausible: float  # from here it is a match, for a query with a real word in it
    convincing: float  # and from here for any query, as nonsense does not reach it

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(self.weight * np.maximum(scores - self.floor, 0), np.float32)


SCALES = {
    KEYWORDS: Scale(0.25, 3.2, 0.3, 0.4),
    WHOLE_NAME: Scale(0.1, 3, 0.25, 0.25),
    SENTENCES: Scale(0.25, 1, 0.41, 0.47),
    PROSE: Scale(0.25, 5, 0.4, 0.47),
    CAPTIONS: Scale(0.05, 8, 0.135, 0.135),
    PHOTOS: Scale(0.03, 10, 0.06, 0.095),
}
SHARE_OF_BEST = 0.3  # of the best restaurant's sum, which makes a good match
SHARE_OF_SOURCE = 0.5  # of the best in one source, which does so too, if it is a match there


def fuse(scores: Mapping[str, Floats], allowed: Mask | None, has_real_word: bool) -> Floats:
    """Returns each restaurant's sum over the sources, or 0 if it is not allowed or not a good match."""
    scores = {source: own if allowed is None else own * allowed for source, own in scores.items()}
    scaled = {source: SCALES[source](own) for source, own in scores.items()}
    bars = {
        source: scale.plausible if has_real_word else scale.convincing for source, scale in SCALES.items()
    }
    is_match = {source: own >= bars[source] for source, own in scores.items()}
    total: Floats = np.sum(list(scaled.values()), axis=0)
    if not any(own.any() for own in is_match.values()):
        return np.zeros_like(total)
    # One restaurant that is called Pizza must not hide those that serve it.
    described = total - scaled[WHOLE_NAME]
    is_good = described > SHARE_OF_BEST * described.max()
    # A restaurant with only a photo or a review cannot reach the sum of one whose every part matches.
    for source in scores.keys() - {CAPTIONS}:
        is_good |= is_match[source] & (scaled[source] >= SHARE_OF_SOURCE * scaled[source].max())
    return np.asarray(total * is_good)
