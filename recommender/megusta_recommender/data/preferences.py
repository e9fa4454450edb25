"""Holds what a person has said of their own tastes, as against what their events show."""

import msgspec


class Preferences(msgspec.Struct, frozen=True, omit_defaults=True):
    categories: tuple[str, ...] = ()  # that they like
    exclude_categories: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()  # that they need
    events_before: float = 0  # visits' worth when they said so; the likes fade with those that came since

    def __bool__(self) -> bool:
        return bool(self.categories or self.exclude_categories or self.attributes)
