"""Signals: what a history says of a candidate. A new one is a file here and a line in `SIGNALS`."""

from megusta_recommender.signals.base import Signal
from megusta_recommender.signals.chain import Chain
from megusta_recommender.signals.clock import Clock
from megusta_recommender.signals.content import CuisineAffinity, PhotoAffinity
from megusta_recommender.signals.crowd import Crowd
from megusta_recommender.signals.distance import Distance
from megusta_recommender.signals.embedding import Embedding
from megusta_recommender.signals.habit import Habit
from megusta_recommender.signals.interest import Interest
from megusta_recommender.signals.mainstream import Mainstream
from megusta_recommender.signals.neighbours import Neighbours
from megusta_recommender.signals.popularity import Popularity
from megusta_recommender.signals.ratings import Ratings
from megusta_recommender.signals.sequence import Sequence
from megusta_recommender.signals.taste import Taste
from megusta_recommender.signals.trend import Trend

SIGNALS: dict[str, type[Signal]] = {
    "popularity": Popularity,
    "mainstream": Mainstream,
    "trend": Trend,
    "ratings": Ratings,
    "neighbours": Neighbours,
    "taste": Taste,
    "crowd": Crowd,
    "embedding": Embedding,
    "distance": Distance,
    "chain": Chain,
    "cuisine": CuisineAffinity,
    "photos": PhotoAffinity,
    "habit": Habit,
    "clock": Clock,
    "sequence": Sequence,
    "interest": Interest,
}
