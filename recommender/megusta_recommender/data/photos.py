"""Finds the photos, in `photos/RESTAURANT_ID/[REVIEW_ID/]` or by a manifest. None is opened here."""

import os
import re
import unicodedata
from collections import ChainMap
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

import numpy as np

from megusta_embeddings.files import photo_files
from megusta_recommender.data.event_tables import EventTable
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.report import Remark, TableReport


@dataclass(frozen=True)
class Photo:
    restaurant_id: str
    photo_id: str  # as it was given, or made from the path
    path: Path
    review_id: str = ""
    user_id: str = ""


def photos_in_folder(folder: Path, known: Container[str]) -> tuple[list[Photo], TableReport]:
    """Lists the photos in restaurants' folders. `known` holds the ids that the tables name."""
    files = photo_files(folder)
    photos, loose, strangers = [], [], []
    for file in files:
        *folders, name = (_text(part) for part in file.relative_to(folder).parts)
        if not folders:
            loose.append(file)
            continue
        restaurant = folders[0].strip()
        if restaurant not in known:  # it may hold a character that a folder's name cannot, written as %3A
            restaurant = unquote(restaurant) if unquote(restaurant) in known else restaurant
        if restaurant not in known:
            strangers.append(file)
        review = folders[1] if len(folders) > 1 else ""
        photos.append(Photo(restaurant, _id_from(*folders[1:], name), file, review))
    report = TableReport(str(folder), len(files))
    report.skipped += _remarks(loose, "not in a restaurant's folder, and there is no photos.csv")
    report.notes += _remarks(strangers, "of a restaurant that no table names")
    return photos, report


def photos_in_manifest(table: Table, folder: Path) -> list[Photo]:
    """Lists the photos of a manifest. A relative path starts from `folder`, or from `photos` within it."""
    restaurants = table.ids("restaurant_id")
    table.require("restaurant_id", restaurants)
    paths = table.cells("path")
    table.skip(paths.equals(""), "no path")
    table.skip(paths.matches("(?i)^https?://"), "a web address, and nothing is downloaded")
    files = [_locate(folder, path) for path in paths.to_list()]
    table.skip(np.array([file is None for file in files], bool), "no such file")

    columns = (table.ids(column).to_list() for column in ("photo_id", "review_id", "user_id"))
    photos: dict[tuple[str, Path], Photo] = {}
    repeated = np.zeros(len(files), bool)
    for row, (restaurant, path, file, name, review, user) in enumerate(
        zip(restaurants.to_list(), paths.to_list(), files, *columns, strict=True)
    ):
        if file and table.kept[row]:
            repeated[row] = (restaurant, file) in photos
            *within, last = PureWindowsPath(path).parts[-2:]  # which splits at either slash
            name = name or _id_from(*(one for one in within if one != restaurant), last)
            photos.setdefault((restaurant, file), Photo(restaurant, name, file, review, user))
    table.skip(repeated, "the same file and restaurant again")
    return list(photos.values())


def with_authors(photos: list[Photo], tables: Sequence[EventTable], report: TableReport) -> list[Photo]:
    """Gives each photo of a review that review's user."""
    asked = {photo.review_id for photo in photos if photo.review_id and not photo.user_id}
    authors = ChainMap(*(table.authors(asked | set(map(unquote, asked))) for table in tables))

    def author(photo: Photo) -> str:
        keys = ((photo.restaurant_id, review) for review in (photo.review_id, unquote(photo.review_id)))
        return photo.user_id or next(filter(None, map(authors.get, keys)), "")

    photos = [replace(photo, user_id=author(photo)) for photo in photos]
    orphans = [photo.path for photo in photos if photo.review_id and not photo.user_id]
    report.notes += _remarks(orphans, "as the restaurant's own, since none of its reviews has that review_id")
    return photos


def with_unique_ids(photos: list[Photo]) -> list[Photo]:
    """Sorts the photos, and numbers the later ones of a restaurant's photos that share an id."""
    unique: dict[tuple[str, str], Photo] = {}
    for photo in sorted(photos, key=lambda photo: (photo.restaurant_id, photo.photo_id, photo.path.parts)):
        name, copy = photo.photo_id, 1
        while (photo.restaurant_id, name) in unique:
            name = f"{photo.photo_id}-{(copy := copy + 1)}"
        unique[photo.restaurant_id, name] = replace(photo, photo_id=name)
    return list(unique.values())


def _id_from(*names: str) -> str:
    """Makes an id that fits in a URL. It takes in the folder, as many reviews have a 0.jpg."""
    return re.sub(r"[\\?#%\s\0-\x1f]", "_", "-".join(names))


def _remarks(files: list[Path], what: str) -> list[Remark]:
    return [Remark(len(files), what, _text(str(files[0])))] if files else []


def _locate(folder: Path, path: str) -> Path | None:
    """Finds a file whose path may have been written on Windows, or whose name was given on macOS."""
    spellings = (path, path.replace("\\", "/"), unicodedata.normalize("NFD", path))
    files = (start / spelling for start in (folder, folder / "photos") for spelling in spellings)
    return next(filter(os.path.isfile, files), None)  # which takes any text, unlike Path.is_file


def _text(name: str) -> str:
    """Spells a file's name as the tables would. macOS keeps accents as separate characters."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))
