"""Sentences for a diner. Each is checked against the reviews and the catalogue, and is None where untrue."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from megusta_recommender.data.ids import folded_name
from megusta_recommender.model.arrays import Rows, unit
from megusta_recommender.serving.diners import Diner, as_given
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.serving.tallies import Tallies, tallies_of

WALK_KM = 0.8
ALIKE_PHOTOS = 0.5  # the cosine of two restaurants' photos, from which they look alike
FEWEST_DINERS = 10  # for a count or a share to be worth telling
FEWEST_SHARED = 3  # diners that two restaurants have in common, and likewise
TOO_COMMON = 0.5  # a category that a larger share of the catalogue has, such as "Restaurants", says nothing


@dataclass(frozen=True)
class ReasonWriter:
    snapshot: Snapshot
    diner: Diner
    you: str  # how the diner is addressed

    def from_review(self, row: int, entry: int) -> str | None:
        """What a restaurant has in common with one in the history. A dislike is never a reason to go."""
        history, catalogue = self.diner.history, self.snapshot.model.catalogue
        if history.grade[entry] < 0:
            return None
        other, rating = history.place.item(entry), as_given(self.diner.ratings.item(entry))
        # A scale of two steps is likes and dislikes, whose numbers mean nothing to a diner.
        has_stars = self.snapshot.version.scale.high - self.snapshot.version.scale.low > 1
        verb = "went to" if rating is None else "gave" if has_stars else "liked"
        mark = f" {rating:g}" if verb == "gave" else ""
        name = self.snapshot.restaurant(other).name
        if other == row:
            return f"{self.you.capitalize()} {verb} it{mark}"
        if catalogue.chain[row] == catalogue.chain[other] >= 0:
            return f"{self.you.capitalize()} {verb} another {name}{mark}"
        cited = f"{f'{name}, which' if name else 'a place'} {self.you} {verb}{mark}"
        if self._cuisines(row).keys() & self._cuisines(other).keys():
            return f"Like {cited}"
        if self._tallies.shared_diners(row, other) >= FEWEST_SHARED:
            return f"Popular with people who go to {cited}"
        if unit(catalogue.look[row]) @ unit(catalogue.look[other]) >= ALIKE_PHOTOS:
            return f"Its photos look like those of {cited}"
        return f"A short walk from {cited}" if self._within_a_walk(row, np.array([other])) else None

    def popular(self, row: int) -> str | None:
        diners = self._tallies.diners_if_popular(row)
        return f"Popular: {diners:,} people have been" if diners >= FEWEST_DINERS else None

    def popular_lately(self, row: int) -> str | None:
        diners = self._tallies.diners_if_popular_this_month(row)
        return "Popular this month" if diners >= FEWEST_DINERS else self.popular(row)

    def well_liked(self, row: int) -> str | None:
        likes, ratings = self._tallies.likes_and_ratings(row)
        if ratings < FEWEST_DINERS or likes < max(self._tallies.like_share, 0.5) * ratings:
            return None
        return f"Liked by {100 * likes // ratings}% of the {ratings:,} people who rated it"

    def liked_cuisine(self, row: int) -> str | None:
        liked, disliked = self._cuisine_verdicts
        own = self._cuisines(row)
        others = {key: liked[key] - (row in self._liked) for key in own if liked[key] > disliked[key]}
        if not others or others[best := max(others, key=others.__getitem__)] < 2:
            return None
        return f"{own[best].replace('_', ' ')}, like {others[best]} places {self.you} {self._approved}"

    def near_liked(self, row: int) -> str | None:
        count = self._within_a_walk(row, self._liked[self._liked != row])
        return f"A short walk from {count} places {self.you} {self._approved}" if count >= 2 else None

    @cached_property
    def _tallies(self) -> Tallies:
        return tallies_of(self.snapshot.version)

    @cached_property
    def _liked(self) -> Rows:
        """The restaurants that the diner liked, or went to without rating."""
        return self.diner.history.place[~(self.diner.history.grade < 0)]

    @cached_property
    def _approved(self) -> str:
        return "went to" if np.isnan(self.diner.ratings).any() else "liked"

    @cached_property
    def _cuisine_verdicts(self) -> tuple[Counter[str], Counter[str]]:
        """How many restaurants of each cuisine the diner liked, and how many they disliked."""
        history, verdicts = self.diner.history, (Counter[str](), Counter[str]())
        for row, disliked in zip(history.place.tolist(), (history.grade < 0).tolist(), strict=True):
            verdicts[disliked].update(self._cuisines(row).keys())
        return verdicts

    def _cuisines(self, row: int) -> dict[str, str]:
        """The categories that tell a restaurant from most others, by their folded names."""
        names = self.snapshot.restaurant(row).categories
        return {folded_name(name): name for name in names if self._tallies.category_share(name) <= TOO_COMMON}

    def _within_a_walk(self, row: int, others: Rows) -> int:
        position = self.snapshot.model.catalogue.position
        if not position[row].any():
            return 0
        return int(np.count_nonzero(np.linalg.norm(position[others] - position[row], axis=1) <= WALK_KM))


# The signals that have words of their own. The others speak through the reviews that they rest on.
Sentences = dict[str, Callable[[ReasonWriter, int], str | None]]
PERSONAL_REASONS: Sentences = {"cuisine": ReasonWriter.liked_cuisine, "distance": ReasonWriter.near_liked}
GENERAL_REASONS: Sentences = {
    "popularity": ReasonWriter.popular,
    "trend": ReasonWriter.popular_lately,
    "ratings": ReasonWriter.well_liked,
}
