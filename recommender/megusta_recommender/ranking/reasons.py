"""Sentences for a diner. Each is checked against the reviews and the catalogue, and is None where untrue."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from megusta_recommender.core.arrays import Floats, Rows, unit
from megusta_recommender.core.nearness import kilometres
from megusta_recommender.core.query import Query, UserProfile, as_given
from megusta_recommender.core.recent_events import HOUR, RecentEvents, hours_alike, visits_in
from megusta_recommender.data.dataset import BOOKING, CLICK, ORDER, REVIEW, SAVE, is_dislike, is_visit, today
from megusta_recommender.data.ids import folded_name
from megusta_recommender.ranking.lists import ServedModel
from megusta_recommender.signals.base import Topic

WALK_KM, CLOSE_KM = 0.8, 1.5
FEWEST_TIMES = 3  # for something to be a diner's habit
ALIKE_PHOTOS = 0.5  # the cosine of two restaurants' photos, from which they look alike
FEWEST_DINERS = 10  # for a count or a share to be worth telling
FEWEST_SHARED = 3  # diners that two restaurants have in common, and likewise
TOO_COMMON = 0.5  # a category that a larger share of the catalogue has, such as "Restaurants", says nothing
VERBS = {ORDER: "ordered from", BOOKING: "booked"}  # where all of a diner's visits were of one such kind


@dataclass(frozen=True)
class ReasonWriter:
    served: ServedModel
    profile: UserProfile
    query: Query  # of this diner alone
    you: str  # how the diner is addressed

    def from_review(self, row: int, entry: int) -> str | None:
        """What a restaurant has in common with one in the history. A dislike is never a reason to go."""
        history, catalogue = self.profile.history, self.served.model.catalogue
        if is_dislike(history.centred_rating[entry]):
            return None
        other, rating = history.restaurant.item(entry), as_given(self.profile.ratings.item(entry))
        # A scale of two steps is likes and dislikes, whose numbers mean nothing to a diner.
        has_stars = self.served.tallies.scale.high - self.served.tallies.scale.low > 1
        verb = (self._verb(other) or "went to") if rating is None else "gave" if has_stars else "liked"
        mark = f" {rating:g}" if verb == "gave" else ""
        name = self.served.restaurant(other).name
        if other == row:
            is_habit = rating is None and self.has_events_at(row)
            return None if is_habit else f"{self.you.capitalize()} {verb} it{mark}"
        if catalogue.chain[row] == catalogue.chain[other] >= 0:
            return f"{self.you.capitalize()} {verb} another {name}{mark}"
        cited = f"{f'{name}, which' if name else 'a place'} {self.you} {verb}{mark}"
        if self._cuisines(row).keys() & self._cuisines(other).keys():
            return f"Like {cited}"
        if self.served.tallies.shared_diners(row, other) >= FEWEST_SHARED:
            return f"Popular with people who go to {cited}"
        if unit(catalogue.photo_features[row]) @ unit(catalogue.photo_features[other]) >= ALIKE_PHOTOS:
            return f"Its photos look like those of {cited}"
        return f"A short walk from {cited}" if self._within_a_walk(row, np.array([other])) else None

    def popular(self, row: int) -> str | None:
        diners = self.served.tallies.diners_if_popular(row)
        return f"Popular: {diners:,} people have been" if diners >= FEWEST_DINERS else None

    def popular_lately(self, row: int) -> str | None:
        diners = self.served.tallies.diners_if_popular_this_month(row)
        return "Popular this month" if diners >= FEWEST_DINERS else self.popular(row)

    def well_liked(self, row: int) -> str | None:
        likes, ratings = self.served.tallies.likes_and_ratings(row)
        if ratings < FEWEST_DINERS or likes < max(self.served.tallies.like_share, 0.5) * ratings:
            return None
        return f"Liked by {100 * likes // ratings}% of the {ratings:,} people who rated it"

    def liked_cuisine(self, row: int) -> str | None:
        liked, disliked = self._cuisine_verdicts
        own = self._cuisines(row)
        others = {key: liked[key] - (row in self._liked) for key in own if liked[key] > disliked[key]}
        if not others or others[best := max(others, key=others.__getitem__)] < 2:
            return None
        return f"{own[best].replace('_', ' ')}, like {others[best]} places {self.you} {self._approved}"

    def stated_like(self, row: int) -> str | None:
        stated = set(
            map(folded_name, self.profile.preferences.categories if self.profile.preferences else ())
        )
        name = next((x for x in self.served.restaurant(row).categories if folded_name(x) in stated), None)
        return name and f"{name.replace('_', ' ')}, which {self.you} said you like"

    def near_liked(self, row: int) -> str | None:
        count = self._within_a_walk(row, self._liked[self._liked != row])
        return f"A short walk from {count} places {self.you} {self._approved}" if count >= 2 else None

    def has_events_at(self, row: int) -> bool:
        return self.own_events(row) is not None

    def own_events(self, row: int) -> str | None:
        """How often the diner has been, or else that they saved the restaurant or looked at it."""
        if (
            not (log := self.profile.events)
            or not self.query.events
            or row not in self.query.events.restaurant
        ):
            return None
        there, you, verb = log.restaurant == row, self.you.capitalize(), self._verb(row)
        kinds, days = log.kind[there], log.day[there & (log.visit_number > 0)]
        visits = len(days) if verb else len(days[~(days > today())])  # DATA may have bookings ahead
        if verb or (visits > 1 and (kinds[is_visit(kinds)] != REVIEW).any()):  # a review may be an edit
            times = {1: "once", 2: "twice"}.get(visits, f"{visits:,} times")
            return f"{you} {verb or 'went'} here {times}"
        if is_visit(kinds).any():
            return None
        return f"{you} saved it" if SAVE in kinds else f"{you} looked at it" if CLICK in kinds else None

    def usual_hour(self, row: int) -> str | None:
        """Holds if most of the diner's visits there were within two hours of this one."""
        rows, visits = self._visits
        hour = self.query.events.clock.item(0, HOUR) if self.query.events else np.nan
        alike = np.array([hours_alike(hour, then, 2) >= 0.5 for then in visits[rows == row, HOUR].tolist()])
        if alike.sum() < FEWEST_TIMES or alike.mean() <= 0.5:
            return None
        return f"{self.you.capitalize()} went mostly at this time of day"

    def usual_next(self, row: int) -> str | None:
        rows, _ = self._visits
        times = np.count_nonzero((rows[:-1] == row) & (rows[1:] == rows[:1]))
        if times < FEWEST_TIMES or row == rows[0] or rows[0] in self.served.deleted:
            return None
        name = self.served.restaurant(rows.item(0)).name
        return f"{self.you.capitalize()} went here after {name} {times} times" if name else None

    def close_by(self, row: int) -> str | None:
        assert self.query.position is not None
        km = kilometres(self.served.model.catalogue.position, row, self.query.position, 0)
        return None if not km <= CLOSE_KM else f"{max(km, 0.1):.1f} km away"

    def risen(self, row: int) -> str | None:
        return "Busier than usual lately"

    def _verb(self, row: int) -> str | None:
        log = self.profile.events
        kinds = np.unique(log.kind[(log.restaurant == row) & (log.visit_number > 0)]).tolist() if log else []
        return VERBS.get(kinds[0]) if len(kinds) == 1 else None

    @cached_property
    def _visits(self) -> tuple[Rows, Floats]:
        return visits_in(self.query.events or RecentEvents.none(1), 0)

    @cached_property
    def _liked(self) -> Rows:
        """The restaurants that the diner liked, or went to without rating."""
        return self.profile.history.restaurant[~is_dislike(self.profile.history.centred_rating)]

    @cached_property
    def _approved(self) -> str:
        return "went to" if np.isnan(self.profile.ratings).any() else "liked"

    @cached_property
    def _cuisine_verdicts(self) -> tuple[Counter[str], Counter[str]]:
        """How many restaurants of each cuisine the diner liked, and how many they disliked."""
        history, verdicts = self.profile.history, (Counter[str](), Counter[str]())
        for row, disliked in zip(
            history.restaurant.tolist(), is_dislike(history.centred_rating).tolist(), strict=True
        ):
            verdicts[disliked].update(self._cuisines(row).keys())
        return verdicts

    def _cuisines(self, row: int) -> dict[str, str]:
        """The categories that tell a restaurant from most others, by their folded names."""
        names = self.served.restaurant(row).categories
        return {
            folded_name(name): name
            for name in names
            if self.served.tallies.category_share(name) <= TOO_COMMON
        }

    def _within_a_walk(self, row: int, others: Rows) -> int:
        position = self.served.model.catalogue.position
        if not position[row].any():
            return 0
        return int(np.count_nonzero(np.linalg.norm(position[others] - position[row], axis=1) <= WALK_KM))


# By the topic of a signal. One that has none speaks through the reviews that it rests on.
Sentences = dict[Topic, Callable[[ReasonWriter, int], str | None]]
PERSONAL_REASONS: Sentences = {
    "cuisine": ReasonWriter.liked_cuisine,
    "nearness": ReasonWriter.near_liked,
    "habit": ReasonWriter.own_events,
    "routine": ReasonWriter.usual_hour,
    "sequence": ReasonWriter.usual_next,
    "position": ReasonWriter.close_by,
}
GENERAL_REASONS: Sentences = {
    "popularity": ReasonWriter.popular,
    "recency": ReasonWriter.popular_lately,
    "rise": ReasonWriter.risen,
    "rating": ReasonWriter.well_liked,
}
