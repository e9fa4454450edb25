"""Holds `Recommender`'s methods for rules and for the feed's settings."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict, replace

from megusta_common.errors import Conflict, NotFound
from megusta_recommender.api.base import RecommenderBase, checked_name
from megusta_recommender.data.dataset import today
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.controls import (
    MOST_RULES,
    NamedRule,
    Rule,
    RuleReply,
    Rules,
    SettingsPatch,
    SettingsReply,
)
from megusta_recommender.store.controls import read_settings


class ControlMethods(RecommenderBase):
    def put_rule(self, name: str, request: Rule | None = None, /, **fields: Any) -> RuleReply:
        """Adds or replaces a rule. As `from` is a keyword in Python, it may be given as `from_`."""
        name = checked_name(name)
        rule = Rule.of(request, {"from" if key == "from_" else key: value for key, value in fields.items()})
        rule = replace(rule, restaurant_ids=[*map(normalised_id, rule.restaurant_ids)])
        rules = self._model_cache().writable().controls.rules
        if name not in rules and len(rules) >= MOST_RULES:
            raise Conflict(f"There are {MOST_RULES} rules, which is the limit. Delete one.")
        with self._model_cache().store.writing() as writer:
            writer.put_control("rule", name, rule)
        snapshot = self._snapshot()
        return RuleReply(**snapshot.stamp, **asdict(_named(snapshot, name, rule)))

    def rule(self, name: str) -> RuleReply:
        """Returns a rule, and whether its dates include this moment."""
        snapshot = self._snapshot()
        return RuleReply(**snapshot.stamp, **asdict(_named(snapshot, *_find(snapshot, name))))

    def rules(self) -> Rules:
        """Lists every rule."""
        snapshot = self._snapshot()
        items = [_named(snapshot, name, rule) for name, rule in sorted(snapshot.controls.rules.items())]
        return Rules(**snapshot.stamp, items=items)

    def delete_rule(self, name: str) -> replies.Deleted:
        """Deletes a rule."""
        name, _ = _find(self._model_cache().writable(), name)
        with self._model_cache().store.writing() as writer:
            writer.put_control("rule", name, None)
        return replies.Deleted(**self.catch_up())

    def settings(self) -> SettingsReply:
        """Returns how lists are arranged and logged."""
        snapshot = self._snapshot()
        return SettingsReply(version=snapshot.version.name, **asdict(snapshot.controls.settings))

    def patch_settings(self, request: SettingsPatch | None = None, /, **fields: Any) -> SettingsReply:
        """Changes the settings that are given, for every process that serves this HOME."""
        given = {name: x for name, x in asdict(SettingsPatch.of(request, fields)).items() if x is not UNSET}
        with self._model_cache().store.writing() as writer:
            writer.put_control("settings", "", replace(read_settings(writer.connection), **given))
        return self.settings()


def _find(snapshot: Snapshot, name: str) -> tuple[str, Rule]:
    if rule := snapshot.controls.rules.get(stored := checked_name(name)):
        return stored, rule
    raise NotFound(f"There is no rule {name!r}.")


def _named(snapshot: Snapshot, name: str, rule: Rule) -> NamedRule:
    unknown = [id_ for id_ in dict.fromkeys(rule.restaurant_ids) if snapshot.listed_row(id_) < 0]
    is_active = rule.first_day <= today() < rule.last_day
    return NamedRule(name=name, active=is_active, unknown_restaurants=unknown, **asdict(rule))
