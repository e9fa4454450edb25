"""Matches a table's columns to ours by their names, and suggests an option where one is missing."""

import functools
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.report import quote_names
from megusta_recommender.data.values import fold_case, parse_number


@dataclass(frozen=True)
class Schema:
    """Describes the columns of one kind of table.

    Each of our names maps to its aliases: regular expressions separated by spaces, likeliest first, which
    match a whole name as `alphanumeric` spells it. Our own name comes before them all.
    """

    table: str
    required: Mapping[str, str]
    optional: Mapping[str, str]
    shared: tuple[str, ...] = ()  # columns whose mapping may have been meant for another table
    weak_aliases: Mapping[str, str] = field(default_factory=dict)  # names that count only if the values agree
    mapping: Mapping[str, str] = field(default_factory=dict)  # by the user
    headerless: bool = False  # its columns are then called 1, 2, 3
    unused: tuple[str, ...] = ()  # columns that are recognised, and not loaded
    names: tuple[str, ...] = ()  # by which options may address the table, if not by `table` alone
    among_several: bool = False  # other tables are read with the same columns
    tentative: tuple[str, ...] = ()  # columns whose mapping holds only if this one of them has the column

    @property
    def qualifiers(self) -> tuple[str, ...]:
        return self.names or (self.table,)

    @property
    def qualifier(self) -> str:
        """Returns the name that an option needs to apply to this table alone, or "" if it needs none."""
        return self.qualifiers[0] if self.among_several or self.table != "reviews" else ""

    @property
    def aliases(self) -> dict[str, str]:
        return {**self.required, **self.optional}

    def with_options(self, options: ReadOptions) -> "Schema":
        """Returns these columns with the user's own mapping, in which `restaurants.name` beats `name`."""
        columns = options.columns
        ours = {name: columns[name] for name in self.aliases if name in columns}
        keys = ((name, f"{table}.{name}") for table in self.qualifiers[::-1] for name in self.aliases)
        own = {name: columns[key] for name, key in keys if key in columns}
        tentative = tuple(
            name for name in ours if self.among_several and ours[name] and name not in (*own, *self.shared)
        )
        numbered = "reviews" in self.qualifiers or any(map(str.isdigit, own.values()))
        shared = tuple(name for name in self.shared if name not in own)
        return replace(
            self,
            mapping=ours | own,
            shared=shared,
            tentative=tentative,
            headerless=bool(options.no_header and numbered),
        )

    def for_header(self, header: Sequence[str]) -> "Schema":
        """Returns these columns without the mappings that were meant for another table of events."""
        absent = [ours for ours in self.tentative if not self.named_by_user(ours, header)]
        mapping = {ours: theirs for ours, theirs in self.mapping.items() if ours not in absent}
        return replace(self, mapping=mapping, tentative=()) if self.tentative else self

    def flag(self, ours: str, theirs: str) -> str:
        """Returns the option that maps a column of this table alone, as it is typed in a shell."""
        table = self.qualifier and f"{self.qualifier}."
        return f"--column {shlex.quote(f'{table}{ours}={theirs}')}"

    def named_by_user(self, ours: str, header: Sequence[str]) -> list[int]:
        """Returns the positions of the column that `--column` gives for ours."""
        if not (theirs := self.mapping.get(ours)):
            return []
        exact = [at for at, name in enumerate(header) if name == theirs]
        return exact or [at for at, name in enumerate(header) if alphanumeric(name) == alphanumeric(theirs)]

    def candidates(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Returns the positions that each of our columns may have, likeliest first."""
        if self.tentative:
            return self.for_header(header).candidates(header)
        taken = {ours: self.named_by_user(ours, header) for ours in self.mapping}
        found = {}
        for ours, aliases in self.aliases.items():
            if ours in self.mapping and ours not in self.shared:
                aliases = ""
            # One column may be both a restaurant's name and its id.
            others = [taken[other] for other in taken if {other, ours} != {"name", "restaurant_id"}]
            usual = [
                at for at in match_columns(f"{alphanumeric(ours)} {aliases}", header) if [at] not in others
            ]
            if self.mapping.get(ours) != "" and (positions := [*taken.get(ours, []), *usual]):
                found[ours] = list(dict.fromkeys(positions))
        return found

    def to_load(self, header: Sequence[str]) -> set[int]:
        """Returns the positions of the columns that have to be read in full."""
        mapping = self.for_header(header).mapping
        weak = [names for ours, names in self.weak_aliases.items() if ours not in mapping]
        used = [positions for ours, positions in self.candidates(header).items() if ours not in self.unused]
        return set().union(*used, *(match_columns(one, header) for one in weak))

    def fit(self, header: Sequence[str]) -> tuple[int, int, int]:
        """Returns how much a row looks like the header, to tell it from the titles above it."""
        found = self.candidates(header)
        return len(found.keys() & self.required), len(found), 0 if found else sum(map(bool, header))

    def fits(self, header: Sequence[str]) -> bool:
        return self.fit(header)[0] == len(self.required)

    def check(self, header: Sequence[str], where: str) -> None:
        """Refuses a header that lacks a column, or that is a row of data."""
        found = self.candidates(header)
        mapped = [header[at] for ours in self.mapping for at in self.named_by_user(ours, header)]
        if not self.headerless and _is_data(mapped, header):
            raise self._no_header(header, where)
        for ours in self.aliases:
            needed = ours in self.required or (
                self.mapping.get(ours) and ours not in (*self.shared, *self.tentative)
            )
            if needed and ours not in found:
                raise self.missing(ours, header, where)

    def refuse_twins(self, header: Sequence[str], positions: Mapping[str, int], where: str) -> None:
        """Refuses to have read a column whose name another has too, but for case or punctuation."""
        for ours, at in positions.items():
            if self.table == "reviews" and ours in self.shared:  # a join may give two `name`s; values decide
                continue
            twins = [name for name in header if alphanumeric(name) == alphanumeric(header[at])]
            if len(twins) > 1 and twins.count(self.mapping.get(ours, "")) != 1:
                raise DataError(f"{where}: {quote_names(twins)} could each be {ours}. Rename all but one.")

    def missing(self, ours: str, header: Sequence[str], where: str) -> DataError:
        """Returns the error for a column that is not there, with the likeliest option to settle it."""
        lacks = f"{where}: there is no column {self.mapping.get(ours) or ours!r} among {quote_names(header)}."
        if "reviews" not in self.qualifiers and self.among_several:
            lacks += " Move the file out of DATA if it is about something else."
        if len(header) == 1 and (mark := re.search(r"[^\w\s.-]+| ", header[0].strip())):
            return DataError(f"{lacks} Perhaps --separator {shlex.quote(mark[0])} tells its columns apart.")
        found = self.candidates(header)
        by_position = self.mapping.get(ours, "").isdigit()
        if not (found or self.headerless) and (by_position or _is_data(header, header)):
            return self._no_header(header, where)
        claimed = {found[one][0] for one in (*self.required, "rating", "date", "review_id") if one in found}
        free = [name for at, name in enumerate(header) if name.strip() and at not in claimed]
        bare_name = "^title$" if ours == "restaurant_id" else "^name$"
        hints = [*self.aliases[ours].split(), bare_name, "name", "id$", ""]
        likely = next((name for hint in hints for name in free if re.search(hint, alphanumeric(name))), None)
        if likely is None:
            return DataError(f"{lacks} Add it to the table.")
        return DataError(f"{lacks} Say which it is: {self.flag(ours, likely)} if it is {likely!r}.")

    def choose_sheet(
        self, where: str, sheets: Sequence[str], header_of: Callable[[str], Sequence[str]], sheet: str | None
    ) -> str:
        """Returns the sheet, or the key of a JSON array, that holds this table."""
        if sheet is not None and sheet not in sheets:
            raise DataError(f"{where} has no sheet {sheet!r}, only {quote_names(sheets)}.")
        if named := sheet or next((one for one in sheets if alphanumeric(one) in self.qualifiers), None):
            return named
        headers = {one: header_of(one) for one in sheets}
        if len(fitting := [one for one in sheets if self.fits(headers[one])]) > 1:
            choice = f", or choose one as --sheet {shlex.quote(fitting[0])} does" * (
                "reviews" in self.qualifiers
            )
            raise DataError(
                f"{where}: {quote_names(fitting)} could each hold the {self.table}. "
                f"Name one of them {self.qualifier or self.table!r}{choice}."
            )
        return max(sheets, key=lambda one: self.fit(headers[one]))

    def _no_header(self, header: Sequence[str], where: str) -> DataError:
        flags = " ".join(self.flag(ours, str(at)) for at, ours in enumerate(self.required, 1))
        return DataError(
            f"{where}: {quote_names(header)} looks like a row of data. Add a header above it, or give the "
            f"columns by position: --no-header {flags} if that is their order."
        )


@functools.lru_cache(1 << 14)
def alphanumeric(name: str) -> str:
    """Keeps a name's letters and digits in lower case, so that `User ID` and `user.id` are one name."""
    return re.sub(r"[\W_]+", "", fold_case(name)) or name.strip()


def match_columns(aliases: str, header: Sequence[str]) -> list[int]:
    """Returns the positions of the names that match, in the order of the aliases."""
    matches = map(_alias_pattern(aliases).fullmatch, map(alphanumeric, header))
    return [at for _, at in sorted((match.lastindex or 0, at) for at, match in enumerate(matches) if match)]


@functools.cache
def _alias_pattern(aliases: str) -> re.Pattern[str]:
    """Each alias is one group, so the number of the group that matches is its rank."""
    return re.compile("|".join(f"({re.sub(r'[(](?![?])', '(?:', alias)})" for alias in aliases.split()))


def _is_data(names: Sequence[str], header: Sequence[str]) -> bool:
    """Tells whether some names are numbers or dates, other than the 0, 1, 2 that pandas writes."""
    if any(list(header) == [str(at + first) for at in range(len(header))] for first in (0, 1)):
        return False
    return any(parse_number(name.strip()) is not None or re.match(r"\d{4}-\d\d-\d\d", name) for name in names)
