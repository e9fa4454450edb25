"""Filters and counts an importer's rows, and writes them as a DATA folder."""

import csv
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from megusta_recommender.data.columns import alphanumeric
from megusta_recommender.data.dataset import Restaurant
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.ids import folded_name
from megusta_recommender.data.report import quote_names
from megusta_recommender.data.values import escape_formula

HEADERS = {
    "restaurants": Restaurant.__struct_fields__,
    "reviews": ("user_id", "restaurant_id", "rating", "date", "review_id", "text"),
    "photos": ("path", "restaurant_id", "photo_id", "review_id"),
}
UNLISTED = "of an unlisted restaurant"


class DataWriter:
    """Takes restaurants, then reviews and photos. It holds only ids, so memory does not grow with reviews."""

    def __init__(self, folder: Path, cities: Sequence[str], files: ExitStack) -> None:
        self._folder, self._files = folder, files
        self._cities = {_city_key(city): city for city in cities}
        self._writers: dict[str, Any] = {}
        self._left_out: dict[str, str] = {}  # a restaurant's id to why; "" for one that is kept
        self._cities_seen: Counter[str] = Counter()
        self.written: Counter[str] = Counter()
        self._skipped: Counter[tuple[str, str]] = Counter()

    def add_restaurant(
        self,
        restaurant: Restaurant,
        is_restaurant: bool = True,
        attributes: Iterable[str] = (),
    ) -> None:
        if restaurant.restaurant_id in self._left_out:
            return self.skip("restaurants", "listed twice")
        why, city = "" if is_restaurant else "not a restaurant", restaurant.city or ""
        if is_restaurant:
            self._cities_seen[city] += 1
            why = "in another city" if self._cities and _city_key(city) not in self._cities else ""
        self._left_out[restaurant.restaurant_id] = why
        if why:
            return self.skip("restaurants", why)
        row = msgspec.structs.asdict(restaurant) | {"categories": ", ".join(restaurant.categories)}
        row |= {"address": _one_line(restaurant.address), "description": _one_line(restaurant.description)}
        row["attributes"] = ", ".join(dict.fromkeys(name.replace(",", "") for name in attributes))
        return self._write("restaurants", *row.values())

    def add_review(
        self,
        user_id: str | None,
        restaurant_id: str,
        rating: object,
        date: object,
        review_id: str = "",
        text: str | None = None,
    ) -> None:
        if why := self._left_out.get(restaurant_id, UNLISTED) or ("" if user_id else "no user"):
            return self.skip("reviews", why)
        return self._write("reviews", user_id, restaurant_id, rating, date, review_id, _one_line(text))

    def add_photo(self, file: Path, restaurant: str, photo_id: str, review_id: str = "") -> None:
        """Links the file into DATA where the file system allows, and copies it where not."""
        absent = "" if os.path.isfile(file) else "no such file"  # noqa: PTH113
        if why := self._left_out.get(restaurant, UNLISTED) or absent:
            return self.skip("photos", why)
        number = self.written["photos"]
        path = Path("photos", f"{number // 1000:04}", f"{number}{file.suffix}")
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            (self._folder / path).hardlink_to(file.resolve())
        except OSError:
            shutil.copyfile(file, self._folder / path)
        return self._write("photos", path.as_posix(), restaurant, photo_id, review_id)

    def check_cities(self) -> None:
        """Refuses a misspelt city. Call it after the restaurants, so that no time is spent on the reviews."""
        seen = {_city_key(city) for city in self._cities_seen}
        if missing := [city for key, city in self._cities.items() if key not in seen]:
            largest = quote_names((city for city, _ in self._cities_seen.most_common()), 10) or "none"
            raise DataError(f"There is no restaurant in {quote_names(missing)}. The cities are: {largest}.")

    def skip(self, table: str, why: str, count: int = 1) -> None:
        self._skipped[table, why] += count

    def lines(self) -> Iterator[str]:
        for table in HEADERS:
            skipped = [f"{count:,} {why}" for (of, why), count in self._skipped.most_common() if of == table]
            yield f"{table}: {self.written[table]:,}" + (
                f" (skipped: {', '.join(skipped)})" if skipped else ""
            )

    def _write(self, table: str, *cells: object) -> None:
        if table not in self._writers:
            file = (self._folder / f"{table}.csv").open("w", encoding="utf-8", errors="replace", newline="")
            self._writers[table] = csv.writer(self._files.enter_context(file))
            self._writers[table].writerow(HEADERS[table])
        self._writers[table].writerow(map(escape_formula, cells))
        self.written[table] += 1


def _one_line(text: str | None) -> str:
    """A file with one row on each line is read several times faster."""
    return " ".join((text or "").split())


def _city_key(city: str) -> str:
    """Returns what all spellings of a city share, such as Gijón and gijon, or New York and newyork."""
    return alphanumeric(folded_name(city))
