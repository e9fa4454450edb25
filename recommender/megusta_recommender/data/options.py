"""Holds what a user may have to say about their files. It is also the `[data]` table of a config file."""

import msgspec

from megusta_recommender.data.dataset import RatingScale


class ReadOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    columns: dict[str, str] = {}  # ours to theirs: {"user_id": "Guest"}; "" leaves a column unread
    like_from: float | None = None  # the lowest rating that is a like
    scale: tuple[float, float] | None = None  # the lowest and highest rating that can be given
    day_first: bool | None = None  # whether 01/02/2024 is in February
    encoding: str | None = None  # UTF-8 unless given: "cp1252", or "restaurants=cp1252" for one table
    sheet: str | None = None  # of a workbook, or the key of a JSON array; else the one that has the columns
    no_header: bool | None = None  # columns are then given by position: {"user_id": "1"}
    separator: str | None = None  # between cells, where it is none of the usual four
    unrated: tuple[str, ...] = ()  # what stands for no rating, such as "Not given"
    types: dict[
        str, str
    ] = {}  # their word for a kind of event to ours: {"swipe": "click"}; "" drops its rows

    def over(self, base: "ReadOptions") -> "ReadOptions":
        """Returns these options, with whatever they leave unsaid taken from `base`."""
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        both = {"columns": base.columns | self.columns, "unrated": (*base.unrated, *self.unrated)}
        return msgspec.structs.replace(base, **given | both | {"types": base.types | self.types})

    def encoding_of(self, *names: str) -> str | None:
        """Returns the encoding of the table that goes by these names."""
        named = dict(part.strip().rpartition("=")[::2] for part in (self.encoding or "").split(","))
        return next(filter(None, map(named.get, (*names, ""))), None)

    def on_scale(self, scale: RatingScale) -> "ReadOptions":
        """Returns the options for a held-out file, which takes the training data's scale and infers none."""
        return msgspec.structs.replace(self, like_from=scale.like_from, scale=(scale.low, scale.high))


DEFAULTS = ReadOptions()
