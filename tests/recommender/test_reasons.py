"""Every reason, over many users, is checked against the reviews and the restaurants themselves."""

import math
import re
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version, write_version

CITED = r"(?P<name>.+), which you (?:gave (?P<rating>\d)|went to)"


class Facts:
    def __init__(self, dataset):
        reviews = dataset.reviews
        self.restaurants = {each.restaurant_id: each for each in dataset.restaurants}
        self.reviews = pd.DataFrame(
            {
                "user": np.array(dataset.user_ids)[reviews.user],
                "restaurant": np.array(list(self.restaurants))[reviews.restaurant],
                "rating": reviews.rating,
                "day": reviews.day,
            }
        )
        self.by_restaurant = dict(iter(self.reviews.groupby("restaurant")))
        self.ratings = {
            user: dict(zip(own.restaurant, own.rating, strict=True))
            for user, own in self.reviews.groupby("user")
        }

    def km(self, one, other):
        north, east = one.latitude - other.latitude, one.longitude - other.longitude
        return 111.2 * math.hypot(north, east * math.cos(math.radians(one.latitude)))

    def check(self, user, item, reason):
        """Returns the kind of sentence, and fails on one that is false or of no known kind."""
        own, text = self.ratings.get(user, {}), reason.text
        liked = [
            self.restaurants[id_]
            for id_, rating in own.items()
            if not rating < 4 and id_ != item.restaurant_id
        ]
        theirs = self.by_restaurant.get(item.restaurant_id)
        assert reason.effect > 0
        if reason.kind == "review":
            return self._check_review(own[reason.restaurant_id], item, reason)
        if found := re.fullmatch(r"Popular: ([\d,]+) people have been", text):
            assert (
                int(found[1].replace(",", ""))
                == len(theirs)
                > self.reviews.restaurant.value_counts().median()
            )
            return "popular"
        if text == "Popular this month":
            assert (theirs.day > time.time() / 86_400 - 31).sum() >= 10
            return "this month"
        if found := re.fullmatch(r"Liked by (\d+)% of the (\d+) people who rated it", text):
            ratings = theirs.rating.dropna()
            assert int(found[2]) == len(ratings) and 50 <= int(found[1]) == 100 * (ratings >= 4).sum() // len(
                ratings
            )
            return "liked"
        if found := re.fullmatch(r"A short walk from (\d+) places you (?:liked|went to)", text):
            distances = np.array([self.km(item, each) for each in liked])
            assert (distances < 0.79).sum() <= int(found[1]) <= (distances < 0.81).sum()
            return "near"
        found = re.fullmatch(r"(.+), like (\d+) places you (?:liked|went to)", text)
        assert found[1] in item.categories and int(found[2]) == sum(
            found[1] in each.categories for each in liked
        )
        return "cuisine"

    def _check_review(self, rating, item, reason):
        cited, text = self.restaurants[reason.restaurant_id], reason.text
        assert not rating < 4
        if found := re.fullmatch(r"You (?:gave|went to) (it|another .+?)(?: (\d))?", text):
            assert found[1] == ("it" if cited.restaurant_id == item.restaurant_id else f"another {item.name}")
            assert item.name == cited.name and (
                math.isnan(rating) if found[2] is None else int(found[2]) == rating
            )
            return "again"
        found = re.fullmatch(
            f"(Like|Popular with people who go to|Its photos look like those of|A short walk from) {CITED}",
            text,
        )
        assert found["name"] == cited.name
        assert math.isnan(rating) if found["rating"] is None else int(found["rating"]) == rating
        diners = (set(self.by_restaurant[each.restaurant_id].user) for each in (item, cited))
        assert {
            "Like": lambda: set(item.categories) & set(cited.categories),
            "Popular with people who go to": lambda: len(set.intersection(*diners)) >= 3,
            "Its photos look like those of": lambda: item.photo_id,
            "A short walk from": lambda: self.km(item, cited) < 0.81,
        }[found[1]]()
        return found[1]


def kinds_of_reason(recommender, dataset, users, **asked):
    facts, kinds = Facts(dataset), Counter()
    for user, reply in recommender.recommend_all(user_ids=users, explain=True, **asked):
        for item in reply.items:
            assert len({reason.text for reason in item.reasons}) == len(item.reasons) <= 3
            kinds.update({facts.check(user, item, reason) for reason in item.reasons} or ["none"])
    return kinds


@pytest.mark.parametrize("asked", [{"limit": 10}, {"limit": 60, "include_visited": True}])
def test_every_reason_is_true_of_its_person_and_restaurant(reader, dataset, asked):
    users = dataset.user_ids[: 1500 // asked["limit"]]
    kinds = kinds_of_reason(reader, dataset, users, **asked)
    assert {"Like", "cuisine", "near", "popular"} <= set(kinds) and "this month" not in kinds
    if asked["limit"] == 10:
        assert kinds["none"] < 150 and max(kinds.values()) < 0.95 * 1500


def test_a_stranger_is_told_only_what_holds_for_anyone(reader, dataset):
    assert set(kinds_of_reason(reader, dataset, ["nobody"], limit=100)) == {"popular", "liked", "none"}


def test_this_month_is_by_the_calendar(trained_home, dataset, tmp_path):
    days = dataset.reviews.day
    # The last year's reviews fall into the last 30 days.
    lately = replace(dataset.reviews, day=time.time() / 86_400 - (np.nanmax(days) - days) / 12)
    dataset = replace(dataset, reviews=lately)
    write_version(tmp_path, dataset, Home(trained_home).current().model, 0, {})
    assert kinds_of_reason(Recommender.of(Version(tmp_path)), dataset, ["nobody"], limit=30)["this month"]


def test_a_dislike_is_no_reason_and_its_effect_is_kept_for_debugging(reader, places):
    history = [{"restaurant_id": id_, "rating": 1} for id_ in places[:5]]
    items = reader.recommend(history=history, limit=50, explain=True).items
    assert not any(re.search(r"\byou\b", reason.text, re.I) for item in items for reason in item.reasons)
    signs = {(each.kind, each.effect > 0) for item in items for each in item.effects}
    assert signs >= {("review", False), ("signal", False), ("signal", True)}
