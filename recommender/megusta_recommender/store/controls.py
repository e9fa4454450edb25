"""Holds all that an operator has set, which every worker keeps in memory: rules, A/B tests and settings.

The days on which restaurants were first put are kept here too, as they must outlast a training.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any, Literal, Self

import msgspec
from sqlalchemy import Connection, bindparam, select

from megusta_recommender.schemas.controls import AbTest, FeedSettings, Rule
from megusta_recommender.store.schema import controls

Kind = Literal["rule", "ab_test", "settings", "opening"]


class StoredTest(AbTest, frozen=True, kw_only=True):
    number: int  # the change that began it, which tells it from an earlier test of the same name
    control: str | None = None  # the version that was current when it stopped

    def is_tested(self, user_id: str) -> bool:
        """Assigns a user by a hash with the test's name, so that one test's arms say nothing of another's."""
        hashed = sha256(f"{self.name}:{user_id}".encode()).digest()
        return int.from_bytes(hashed[:8]) < self.share * 2**64


_TYPES: dict[Kind, Any] = {"rule": Rule, "ab_test": StoredTest, "settings": FeedSettings, "opening": float}
_OF_KIND = select(controls.c.name, controls.c.record).where(
    controls.c.kind == bindparam("kind"), controls.c.record.is_not(None)
)


def read_controls(connection: Connection, kind: Kind) -> dict[str, Any]:
    """Returns the records of one kind, by name."""
    found = connection.execute(_OF_KIND, {"kind": kind})
    return {name: msgspec.json.decode(text, type=_TYPES[kind]) for name, text in found}


def read_settings(connection: Connection) -> FeedSettings:
    settings: FeedSettings = read_controls(connection, "settings").get("", FeedSettings())
    return settings


@dataclass(frozen=True)
class Controls:
    change: int = 0  # the last that it includes
    records: Mapping[Kind, Mapping[str, Any]] = field(default_factory=lambda: {kind: {} for kind in _TYPES})

    def caught_up(self, connection: Connection) -> Self:
        """Returns these controls with the later changes. A kind that has none keeps its mapping."""
        changed: dict[Kind, dict[str, Any]] = {}
        later = connection.execute(controls.select().where(controls.c.change > self.change)).all()
        for kind, name, record, _ in later:
            if kind not in changed:
                changed[kind] = dict(self.records[kind])
            if record is None:
                changed[kind].pop(name, None)
            else:
                changed[kind][name] = msgspec.json.decode(record, type=_TYPES[kind])
        return type(self)(max(row.change for row in later), {**self.records, **changed}) if later else self

    @property
    def rules(self) -> Mapping[str, Rule]:
        return self.records["rule"]

    @property
    def tests(self) -> Mapping[str, StoredTest]:
        return self.records["ab_test"]

    @property
    def openings(self) -> Mapping[str, float]:
        """The day on which each restaurant was put, if none of that id was known before."""
        return self.records["opening"]

    @cached_property
    def settings(self) -> FeedSettings:
        settings: FeedSettings = self.records["settings"].get("", FeedSettings())
        return settings

    @cached_property
    def running_test(self) -> StoredTest | None:
        return next((test for test in self.tests.values() if not test.stopped), None)
