"""Which of a table's columns is which."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.report import listed


@dataclass(frozen=True)
class Wanted:
    """The columns asked of one kind of table. Each goes by its own name, or else by its first alias there."""

    table: str
    required: Mapping[str, str]  # our name to its aliases, separated by spaces
    optional: Mapping[str, str]
    shared: tuple[str, ...] = ()  # columns whose mapping may have been meant for another table
    given: Mapping[str, str] = field(default_factory=dict)

    @property
    def aliases(self) -> dict[str, str]:
        return {**self.required, **self.optional}

    def mapped(self, columns: Mapping[str, str]) -> "Wanted":
        """With the user's own mapping, in which `restaurants.name` beats `name`."""
        ours = {name: columns[name] for name in self.aliases if name in columns}
        own = {name: columns[key] for name in self.aliases if (key := f"{self.table}.{name}") in columns}
        return replace(self, given=ours | own, shared=tuple(set(self.shared) - set(own)))

    def names(self, ours: str) -> list[str]:
        """What the column may be called, as `plain` spells it, likeliest first."""
        usual = [plain(ours), *self.aliases[ours].split()]
        taken = {plain(theirs) for theirs in self.given.values()}
        usual = [name for name in usual if name not in taken]
        if ours not in self.given:
            return usual
        if not self.given[ours]:
            return []
        return [plain(self.given[ours]), *(usual if ours in self.shared else {plain(ours)} & set(usual))]

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each wanted column that is in `header`."""
        spelled = [plain(name) for name in header]
        found = {}
        for ours in self.aliases:
            if self.given.get(ours) and self.given[ours] in header:
                found[ours] = header.index(self.given[ours])
            elif present := [name for name in self.names(ours) if name in spelled]:
                found[ours] = spelled.index(present[0])
        return found

    def fit(self, header: Sequence[str]) -> tuple[int, int]:
        """How much a row looks like the header, to tell it from the titles above it."""
        return len(self.find(header)), 0 if self.find(header) else sum(map(bool, header))

    def match(self, header: Sequence[str], where: str) -> dict[str, int]:
        """As `find`, but refuses a header that lacks a column, or has it twice."""
        found = self.find(header)
        for ours in self.aliases:
            if ours in found:
                twins = [name for name in header if plain(name) == plain(header[found[ours]])]
                if len(twins) > 1 and twins.count(self.given.get(ours, "")) != 1:
                    raise DataError(f"{where}: {listed(twins)} could each be {ours}. Rename all but one.")
            elif ours in self.required or (self.given.get(ours) and ours not in self.shared):
                raise DataError(
                    f"{where}: there is no column {self.given.get(ours) or ours!r} among {listed(header)}. "
                    f"Name the columns in a header row, or say which it is with --column {ours}=NAME."
                )
        return found


def plain(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name.strip()
