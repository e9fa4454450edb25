"""Turns the operator's rules into what one list needs of them: a filter, factors and pinned positions."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from megusta_recommender.core.facets import name_code
from megusta_recommender.core.kernels import Codes
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.core.row_values import RowValues
from megusta_recommender.schemas.controls import Rule

MOST_SCORED = 50  # boosted restaurants that are all scored. Of more, retrieval picks those that suit.
KEPT = 32  # sets of active rules, each for a city and a stretch of time
_NONE = np.zeros(0, np.int32)


class ActiveRules(NamedTuple):
    """Holds the rules that are in force for a list."""

    unblocked: RowSet | None = None  # the open restaurants less the blocked, or None if none is blocked
    boosts: RowValues | None = None
    pinned: Codes = _NONE  # rows
    pin_indices: Codes = _NONE  # of each in the list, the earliest first
    candidates: Codes = _NONE  # the pinned, and the boosted if they are few
    many_boosted: RowSet | None = None  # the boosted, if they are not


NO_RULES = ActiveRules()


class RuleBook:
    """Holds the rules against one catalogue, so that a request takes the same time however many there are."""

    def __init__(self, rules: Mapping[str, Rule], row_of: Callable[[str], int], listed: RowSet) -> None:
        self._listed = listed
        self._rules = [
            (rule, [row for row in dict.fromkeys(map(row_of, rule.restaurant_ids)) if row >= 0])
            for _, rule in sorted(rules.items())
        ]
        self._edges = sorted({-np.inf, *(day for r in rules.values() for day in (r.first_day, r.last_day))})
        self._cities = {name_code(rule.city) for rule in rules.values() if rule.city}
        self._cached = lru_cache(KEPT)(self._active)

    def active(self, day: float, city: str | None) -> ActiveRules:
        """Returns the rules for a list that is asked for at this moment, and perhaps in this city."""
        code = name_code(city) if city else None
        stretch = self._edges[bisect_right(self._edges, day) - 1]
        return self._cached(stretch, code if code in self._cities else None)

    def _active(self, day: float, city: int | None) -> ActiveRules:
        blocked: list[int] = []
        boosts: dict[int, float] = {}
        wanted: list[tuple[int, list[int]]] = []
        for rule, rows in self._rules:
            if rule.first_day <= day < rule.last_day and (not rule.city or name_code(rule.city) == city):
                if rule.position:
                    wanted.append((rule.position - 1, rows))
                elif rule.factor:
                    boosts |= {row: min(max(boosts.get(row, 1) * rule.factor, 1e-12), 1e12) for row in rows}
                else:
                    blocked += rows
        pins: dict[int, int] = {}
        for index, rows in sorted(wanted, key=lambda pin: pin[0]):
            pins |= {row: index for row in rows if row not in pins}
        boosted = sorted(row for row, factor in boosts.items() if factor > 1)
        return ActiveRules(
            self._listed.without(blocked) if self._listed.holds(blocked).any() else None,
            RowValues(boosts, 1.0) if any(factor != 1 for factor in boosts.values()) else None,
            np.array(list(pins), np.int32),
            np.array(list(pins.values()), np.int32),
            np.array([*pins, *(boosted if len(boosted) <= MOST_SCORED else ())], np.int32),
            RowSet.of(boosted, self._listed.size) if len(boosted) > MOST_SCORED else None,
        )
