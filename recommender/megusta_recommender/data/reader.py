"""DATA, read into a Dataset."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from megusta_recommender.data.dataset import Dataset, Photos, RatingScale, Restaurant, Reviews
from megusta_recommender.data.options import DEFAULTS, ReadOptions


@dataclass
class ReadReport:
    summary: str

    def lines(self) -> list[str]:
        return [self.summary]


def read_data(
    source: Path | str | pd.DataFrame,
    options: ReadOptions = DEFAULTS,
    restaurants: pd.DataFrame | None = None,
    photos: pd.DataFrame | None = None,
) -> tuple[Dataset, ReadReport]:
    files: list[tuple[str, Path]] = []
    if not isinstance(source, pd.DataFrame):
        path = Path(source)
        if (path / "restaurants.csv").exists():
            restaurants = pd.read_csv(path / "restaurants.csv", dtype=str, keep_default_na=False)
        files = [(f.relative_to(path / "photos").parts[0], f) for f in sorted(path.glob("photos/*/**/*.*"))]
        source = pd.read_csv(path / "reviews.csv" if path.is_dir() else path, dtype=str)
    listed = {
        row["restaurant_id"]: Restaurant(
            row["restaurant_id"],
            row.get("name") or None,
            float(row["latitude"]) if row.get("latitude") else None,
            float(row["longitude"]) if row.get("longitude") else None,
            tuple(c.strip() for c in row.get("categories", "").split(",") if c.strip()),
            row.get("city") or None,
            int(row["price"]) if row.get("price") else None,
            row.get("hours") or None,
        )
        for row in ([] if restaurants is None else restaurants.to_dict("records"))
    }
    frame = source.reindex(columns=["user_id", "restaurant_id", "rating", "date"])
    frame["day"] = (pd.to_datetime(frame["date"], utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(
        days=1
    )
    frame = frame.sort_values(["user_id", "restaurant_id", "day"], na_position="first")
    frame = frame.drop_duplicates(["user_id", "restaurant_id"], keep="last")
    user, users = pd.factorize(frame["user_id"], sort=True)
    places = pd.Index(sorted({*listed, *frame["restaurant_id"], *(place for place, _ in files)}))
    reviews = Reviews(
        user.astype(np.int32),
        places.get_indexer(frame["restaurant_id"]).astype(np.int32),
        frame["rating"].to_numpy(np.float32),
        frame["day"].to_numpy(np.float64),
    )
    found = Photos(
        [file.name for _, file in files],
        [file for _, file in files],
        places.get_indexer([place for place, _ in files]).astype(np.int32),
        np.full(len(files), -1, np.int32),
    )
    scale = RatingScale(*(options.scale or (1, 5)), options.like_from or 4)
    dataset = Dataset(list(users), [listed.get(p, Restaurant(p)) for p in places], reviews, found, scale)
    return dataset, ReadReport(
        f"{len(reviews):,} reviews of {len(places):,} restaurants, {len(found):,} photos"
    )
