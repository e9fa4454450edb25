"""Retrieval: cheap sources propose the few candidates that the ranker then scores.

A new source is a file here and a line in `SOURCES`. They fill a list in this order, each up to its share.
"""

from megusta_recommender.retrieval.base import CandidateSource
from megusta_recommender.retrieval.cold_start import RecentlyAdded, UnreviewedLookAlikes
from megusta_recommender.retrieval.collaborative import Collaborative
from megusta_recommender.retrieval.embedding import NearestEmbeddings
from megusta_recommender.retrieval.nearby import Nearby, NearLastVisit
from megusta_recommender.retrieval.own import OwnRestaurants
from megusta_recommender.retrieval.popular import Popular
from megusta_recommender.retrieval.rising import RisingRestaurants

SOURCES: dict[str, type[CandidateSource]] = {
    "own": OwnRestaurants,
    "rising": RisingRestaurants,
    "recently_added": RecentlyAdded,
    "look_alikes": UnreviewedLookAlikes,
    "nearby": Nearby,
    "near_last_visit": NearLastVisit,
    "embedding": NearestEmbeddings,
    "collaborative": Collaborative,
    "popular": Popular,
}
