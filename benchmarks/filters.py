"""Times filtered lists among a million restaurants beside the same among 10,000, and what an edit costs."""

import multiprocessing
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

import megusta
from benchmarks.large_catalogue import (
    ATTRIBUTES,
    CITY_SIZE,
    CUISINES,
    REVIEWED_CITIES,
    USERS_A_CITY,
    centre_of,
    publish,
)
from benchmarks.table import Row
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.schemas.requests import RecommendationsRequest

SMALL, LARGE = 10_000, 1_000_000
ROUNDS, LISTS = 5, 100  # the two catalogues take turns. Users are drawn at random.
WARMING_ROUNDS = 50  # in which the process maps the pages of the version that its users need
EDITS = 100
Fields = dict[str, Any]


class Caller:
    """Draws requests for one catalogue. Each is for a user, and asks about that user's city."""

    def __init__(self, recommender: Recommender, size: int) -> None:
        self.recommender, self.size, self.random = recommender, size, random.Random(0)
        self.users = range(USERS_A_CITY * min(size // CITY_SIZE, REVIEWED_CITIES))
        self.edits = 0

    def ids(self, count: int) -> list[str]:
        return [f"r{row}" for row in self.random.sample(range(self.size), count)]

    def point(self, city: int) -> Fields:
        latitude, longitude = (self.random.gauss(degrees, 0.03) for degrees in centre_of(city))
        return {"latitude": latitude, "longitude": longitude}

    def request(self, names: list[str]) -> RecommendationsRequest:
        user, choice = self.random.choice(self.users), self.random.choice
        city = user // USERS_A_CITY
        values = {
            "city": f"City {city}",
            "near": self.point(city) | {"radius_km": 3},
            "position": self.point(city),
            "categories": [choice(CUISINES)],
            "exclude_categories": [choice(CUISINES)],
            "attributes": [choice(ATTRIBUTES)],
            "price": self.random.randint(1, 4),
            "open_at": f"2027-05-07T{self.random.randint(12, 22)}:{choice(['00', '30'])}+02:00",
            "exclude": self.ids(20),
            "among": self.ids(100),
        }
        fields = {name: values[name] for name in names if name != "cursor"} | {"user_id": f"u{user}"}
        if "cursor" in names:
            fields["cursor"] = self.recommender.recommend(**fields).next
        return RecommendationsRequest.of(None, fields)

    def seconds(self, names: list[str]) -> float:
        """Returns the processor's time for a list with these fields."""
        requests, start = [self.request(names) for _ in range(LISTS)], time.thread_time()
        for request in requests:
            self.recommender.recommend(request)
        return (time.thread_time() - start) / LISTS

    def edit(self) -> None:
        """Adds a restaurant to a city that has users, and renames and moves an old one."""
        self.edits += 1
        facts = {"city": "City 0", "categories": [self.random.choice(CUISINES)]}
        self.recommender.put_restaurant(f"new{self.edits}", name="New", **facts, **self.point(0))
        self.recommender.patch_restaurant(self.ids(1)[0], name=f"Renamed {self.edits}", **self.point(1))

    def first_after_an_edit(self) -> float:
        self.edit()
        request, start = self.request(["city", "categories", "position"]), time.thread_time()
        self.recommender.recommend(request)
        return time.thread_time() - start

    def set_rules(self) -> None:
        self.recommender.put_rule("block", action="block", restaurant_ids=self.ids(100))
        self.recommender.put_rule("boost", action="boost", factor=2, restaurant_ids=self.ids(100))
        self.recommender.put_rule("pin", action="pin", position=2, restaurant_ids=self.ids(1))

    def state_preferences(self) -> None:
        self.users = self.users[:: len(self.users) // 500]
        for user in self.users:
            *liked, excluded = self.random.sample(CUISINES, 3)
            self.recommender.put_preferences(f"u{user}", categories=liked, exclude_categories=[excluded])


ALONE = "city near position categories exclude_categories attributes price open_at exclude among cursor"
EVERYTHING = ["city", "categories", "price", "open_at", "position"]


def run(data: Path) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        homes = {size: Path(scratch) / str(size) for size in (SMALL, LARGE)}
        with multiprocessing.get_context("spawn").Pool(1) as pool:  # which gives its memory back
            pool.apply(publish, [homes])
        return measure(homes[SMALL], homes[LARGE])


# The small catalogue has few users, whose lists would otherwise come from what was kept.
@patch("megusta_recommender.live.snapshot.KEPT_CANDIDATES", 0)
def measure(small_home: Path, large_home: Path) -> list[Row]:
    with closing(megusta.load(small_home)) as small, closing(megusta.load(large_home)) as large:
        callers, baseline = [Caller(large, LARGE), Caller(small, SMALL)], f"among {SMALL:,}"

        def medians(figure: Callable[[Caller], float], rounds: int) -> list[float]:
            figures = [[figure(caller) for caller in callers] for _ in range(1 + rounds)]
            return list(map(statistics.median, zip(*figures[1:], strict=True)))  # the first builds indexes

        def row(names: list[str], state: str = "") -> Row:
            ours, theirs = medians(lambda caller: caller.seconds(names), ROUNDS)
            fields = ", ".join(f"`{name}`" for name in names) or "no filter"
            work = ("five fields" if names == EVERYTHING else fields) + state
            return Row(work, 1 / ours, baseline, 1 / theirs, "lists/CPU s", at_least=0.5)

        medians(lambda caller: caller.seconds([]), WARMING_ROUNDS)
        rows = [row([]), *(row([name]) for name in ALONE.split()), row(EVERYTHING)]
        before = _private_megabytes()
        callers[0].first_after_an_edit()
        after = _private_megabytes()
        ours, theirs = medians(Caller.first_after_an_edit, EDITS // 2)
        rows += [
            Row("its private memory after an edit", after, "before it", before, "MB", at_most=1.05),
            Row("its first list after an edit", 1000 * ours, baseline, 1000 * theirs, "CPU ms", at_most=2),
            *(row(names, f", after {EDITS} edits") for names in ([], EVERYTHING)),
        ]
        for change, state in (Caller.set_rules, "rules"), (Caller.state_preferences, "stated preferences"):
            for caller in callers:
                change(caller)
            rows += [row(names, f", and now {state}") for names in ([], EVERYTHING)]
        return rows


def _private_megabytes() -> float:
    """Returns the memory of this process that no other could share."""
    return float(sum(each.anonymous for each in psutil.Process().memory_maps()) / 1e6)
