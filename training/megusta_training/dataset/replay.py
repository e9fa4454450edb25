"""Replays visits in the order of time: each becomes the query as it stood just before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from megusta_recommender.core.arrays import Mask, Rows
from megusta_recommender.core.event_log import EventLog
from megusta_recommender.core.query import Histories, Query
from megusta_recommender.core.recent_events import RecentEvents
from megusta_recommender.data.dataset import RatingScale, is_visit
from megusta_training.dataset.folds import Timeline

MOST_OF_A_USER = 200  # visits in one replay
SESSION = 0.5 / 24  # days. A list is asked for before the clicks that lead from it to an order.


@dataclass(frozen=True)
class Replay:
    """Holds some dated visits of a log, as its entries."""

    log: EventLog
    scale: RatingScale
    entries: Rows

    @classmethod
    def of(cls, timeline: Timeline, scale: RatingScale, rng: np.random.Generator) -> Self:
        """Takes the visits of the timeline's window at random, with a sample of a very busy user's."""
        log = timeline.log
        window = cls(log, scale, np.flatnonzero(timeline.test & (log.visit_number > 0) & ~np.isnan(log.day)))
        users = window.users
        kept = np.flatnonzero(rng.random(len(users)) * np.bincount(users)[users] < MOST_OF_A_USER)
        return window[rng.permutation(kept)]

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, rows: Rows | Mask | slice) -> Self:
        return type(self)(self.log, self.scale, self.entries[rows])

    @property
    def users(self) -> Rows:
        return self.log.offsets.searchsorted(self.entries, "right") - 1

    @property
    def restaurants(self) -> Rows:
        return self.log.restaurant[self.entries]

    @property
    def is_return(self) -> Mask:
        return self.log.visit_number[self.entries] > 1

    def query(self) -> Query:
        """Returns the query of each visit, which holds only its user's earlier events."""
        log, users = self.log, self.users
        starts, ends, day = log.offsets[users], self.entries.copy(), log.day[self.entries]
        moving = np.flatnonzero(ends > starts)
        while len(moving):  # back over the events of the same moment, and the clicks of the same session
            before = ends[moving] - 1
            moving = moving[day[moving] - log.day[before] <= SESSION * ~is_visit(log.kind[before])]
            ends[moving] -= 1
            moving = moving[ends[moving] > starts[moving]]
        histories = Histories.between(log, starts, ends, self.scale)
        events = RecentEvents.of(log, starts, ends, day, log.utc_offset[self.entries])
        return Query(histories, np.where(histories.lengths > 0, users, -1)).with_events(events)
