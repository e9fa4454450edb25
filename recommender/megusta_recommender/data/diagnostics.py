"""Foresees what training on a data set will cost, refuse or skip, and what would make its model better."""

import heapq
from pathlib import Path

import msgspec
import numpy as np

from megusta_embeddings.decoding import PhotoError, decode_photo, read_photo
from megusta_recommender.data.dataset import Dataset, is_dislike, is_like

FEWEST_REVIEWS = 10
PHOTOS_TRIED = 100
SENTENCE_LENGTH = 80  # characters, in a typical review


class Cost(msgspec.Struct, frozen=True):
    """Estimates a first training on two cores, with the default encoders and settings.

    Photos and texts are embedded once, so later ones are quicker. The pretrained weights' download, and their
    place in the user's cache, are not counted.
    """

    seconds: int
    disk_bytes: int

    @classmethod
    def of(cls, dataset: Dataset) -> "Cost":
        reviews, restaurants, photos = len(dataset.reviews), len(dataset.restaurants), len(dataset.photos)
        events = 0 if dataset.events is dataset.reviews else len(dataset.events)
        # The network learns from a bounded sample, so reviews stop adding much.
        seconds = 20 + 0.0002 * min(reviews, 150_000) + 0.003 * restaurants
        disk_bytes = 5_000_000 + 20 * reviews + 25 * events + 4_000 * restaurants
        if photos:  # SigLIP's two towers, and the captions that the text tower embeds
            seconds += 0.033 * photos + 0.015 * min(restaurants, 2_000)
            disk_bytes += 207_000_000 + 30_000 * photos
        listed = sum(bool(each.name or each.categories or each.description) for each in dataset.restaurants)
        characters = min(sum(map(len, dataset.texts.texts)), 2_000_000 * SENTENCE_LENGTH)
        if listed or characters:  # MiniLM, the texts that it embeds, and the index of words
            embedded = listed + min(characters // SENTENCE_LENGTH, 20_000)
            seconds += 0.001 * embedded + 3e-7 * characters
            disk_bytes += 124_000_000 + 1_000 * embedded + 2 * characters
        return cls(round(seconds), disk_bytes)

    def __str__(self) -> str:
        minutes, megabytes = max(round(self.seconds / 60), 1), self.disk_bytes / 1e6
        time = f"{minutes} min" if minutes < 120 else f"{minutes / 60:.1f} hours"
        disk = f"{megabytes:.0f} MB" if megabytes < 1000 else f"{megabytes / 1000:.1f} GB"
        return f"Training will take about {time} on two cores, and {disk} of disk."


def too_little_data(dataset: Dataset, needs_ratings: bool = False) -> str | None:
    """Returns why there is not enough to train on, or None. A network without signals needs ratings."""
    reviews, restaurants = len(dataset.reviews), np.count_nonzero(np.bincount(dataset.reviews.restaurant))
    if reviews < FEWEST_REVIEWS or restaurants < 2:
        return (
            f"There are {reviews} reviews of {restaurants} restaurants. "
            f"Training needs at least {FEWEST_REVIEWS} reviews and 2 restaurants."
        )
    if needs_ratings and np.isnan(dataset.reviews.rating).all():
        return "The thesis' network learns only from ratings, and the reviews have none."
    return None


def training_warnings(dataset: Dataset, needs_ratings: bool = False) -> list[str]:
    """Returns a line for each thing that training would refuse or skip."""
    lines = [f"`train` will refuse this. {why}"] if (why := too_little_data(dataset, needs_ratings)) else []
    if all(restaurant.closed for restaurant in dataset.restaurants):
        lines.append("Every restaurant is closed, so every list will be empty.")
    # Failed downloads and stray files are the smallest, which are also the quickest to decode.
    tried = heapq.nsmallest(PHOTOS_TRIED, dataset.photos.paths, key=_size)
    if faults := [f"{path}: {fault}" for path in tried if (fault := _photo_fault(path))]:
        among = f"the {len(tried)} smallest" if len(tried) < len(dataset.photos) else f"the {len(tried)}"
        lines.append(f"`train` will skip {len(faults)} of {among} photos, such as {faults[0]}.")
    return lines


def _size(photo: Path) -> int:
    return photo.stat().st_size if photo.is_file() else 0


def _photo_fault(photo: Path) -> str | None:
    try:
        decode_photo(read_photo(photo), 32)
    except PhotoError as error:
        return str(error)
    return None


def advice(dataset: Dataset) -> list[str]:
    """Returns a line for each thing that most of the data lacks."""
    reviews, restaurants = dataset.reviews, dataset.restaurants
    centred_ratings = dataset.scale.centred(reviews.rating)
    unrated = np.isnan(centred_ratings).mean()
    shares = {
        "Longer histories: {} of users have a single review, which says little of their taste.": (
            np.mean(np.bincount(reviews.user, minlength=len(dataset.user_ids)) <= 1)
        ),
        "Ratings: {} of visits have none, and the like score learns from ratings alone.": unrated,
        "Dates: {} of reviews have none. They tell what is popular now, and which review is the latest.": (
            np.isnan(reviews.day).mean()
        ),
        "Positions in restaurants.csv: {} of restaurants have none. People eat near where they have eaten.": (
            np.mean([restaurant.latitude is None for restaurant in restaurants])
        ),
        "Categories in restaurants.csv: {} of restaurants have none. They carry a taste for a cuisine.": (
            np.mean([not restaurant.categories for restaurant in restaurants])
        ),
        "Photos in photos/RESTAURANT_ID/: {} of restaurants have none. They help rank new restaurants.": (
            1 - len(np.unique(dataset.photos.restaurant)) / len(restaurants)
        ),
    }
    lines = [line.format(f"{share:.0%}") for line, share in shares.items() if share > 0.5]
    if is_like(centred_ratings).any() != is_dislike(centred_ratings).any():
        lines.insert(
            0, "Both likes and dislikes: the ratings are all of one kind, so a like cannot be learnt."
        )
    return lines
