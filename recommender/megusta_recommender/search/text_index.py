"""Holds passages with their indexes: of their terms, of whole names, and of what they mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Arrays, Floats, Mask, starts_of
from megusta_recommender.core.texts import Ids, Texts
from megusta_recommender.search.inverted_index import InvertedIndex
from megusta_recommender.search.passages import NAME, REVIEW, Passage
from megusta_recommender.search.terms import name_key, terms
from megusta_recommender.search.text_vectors import TextVectors
from megusta_recommender.store.records import Tombstone


@dataclass(frozen=True)
class PassageColumns(Arrays):
    """Has a row for each passage. Those whose text is `i` are the rows `offsets[i]` to `offsets[i + 1]`."""

    offsets: NDArray[np.int64]
    restaurant: NDArray[np.int32]
    field: NDArray[np.int8]
    author: NDArray[np.int32]  # a row of `author_keys`
    author_keys: NDArray[np.bytes_]  # sorted; empty for what is not a review


@dataclass(frozen=True)
class TextIndex:
    """Indexes each distinct text once, however many restaurants it is a passage of."""

    texts: Texts
    columns: PassageColumns
    terms: InvertedIndex
    names: InvertedIndex  # each name is one term
    vectors: dict[str, TextVectors]  # by space

    @classmethod
    def of(cls, passages: Sequence[Passage]) -> Self:
        """Indexes passages by their terms, with no vectors yet."""
        rows: dict[str, int] = {}
        text = np.array([rows.setdefault(passage.text, len(rows)) for passage in passages], np.int32)
        restaurant = np.array([passage.restaurant for passage in passages], np.int32)
        field = np.array([passage.field for passage in passages], np.int8)
        keys, author = np.unique(np.array([each.author for each in passages], "S32"), return_inverse=True)
        order, offsets = text.argsort(kind="stable"), starts_of(np.bincount(text))
        is_name, is_listed = (
            np.bincount(text, own, len(rows)) > 0 for own in (field == NAME, field != REVIEW)
        )
        names = ([name_key(each)] if named else [] for each, named in zip(rows, is_name, strict=True))
        return cls(
            Texts.of([each.encode() for each in rows]),
            PassageColumns(offsets, restaurant[order], field[order], author[order].astype(np.int32), keys),
            InvertedIndex.of(map(terms, rows), is_listed),
            InvertedIndex.of(names, is_name),
            vectors={},
        )

    def with_vectors(self, by_space: Mapping[str, Mapping[str, Floats]]) -> Self:
        """Returns this index with the vectors of its texts, which are given by space and by text."""
        vectors = {space: TextVectors.of(self.texts, by_text) for space, by_text in by_space.items()}
        return replace(self, vectors={space: own for space, own in vectors.items() if len(own.rows)})

    def save(self, folder: Path) -> None:
        for name in "texts", "columns", "terms", "names":
            getattr(self, name).save(folder / name)
        for space, vectors in self.vectors.items():
            vectors.save(folder / "vectors" / space)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            Texts.load(folder / "texts"),
            PassageColumns.load(folder / "columns"),
            InvertedIndex.load(folder / "terms"),
            InvertedIndex.load(folder / "names"),
            {space.name: TextVectors.load(space) for space in folder.glob("vectors/*")},
        )

    def deleted_by(self, tombstones: Collection[Tombstone], restaurant_ids: Ids) -> Mask:
        """Marks the passages of the reviews that the tombstones delete, or whose authors they erase."""
        columns, restaurants = self.columns, len(restaurant_ids)
        of_users = [tombstone for tombstone in tombstones if tombstone.user_key]
        keys = np.array([tombstone.user_key for tombstone in of_users], "S32")
        erased = np.array([tombstone.is_erasure for tombstone in of_users], bool)
        deleted = np.isin(columns.author_keys, keys[erased])[columns.author]
        rows = np.array([restaurant_ids.row(tombstone.restaurant_id) for tombstone in of_users], np.int64)
        reviews = (columns.author_keys.searchsorted(keys) * restaurants + rows)[
            ~erased & (rows >= 0) & np.isin(keys, columns.author_keys)
        ]
        if len(reviews):
            deleted |= np.isin(columns.author.astype(np.int64) * restaurants + columns.restaurant, reviews)
        return deleted

    def without(self, deleted: Mask) -> Self:
        """Returns an index with no trace of the passages marked: no text, term, vector or author."""
        index = self.of([each for each, gone in zip(self._passages(), deleted, strict=True) if not gone])
        return index.with_vectors({space: own.by_text(self.texts) for space, own in self.vectors.items()})

    def _passages(self) -> Iterator[Passage]:
        columns, keys = self.columns, self.columns.author_keys.astype(str).tolist()
        texts = np.array(list(self.texts), object).repeat(np.diff(columns.offsets))
        authors = map(keys.__getitem__, columns.author.tolist())
        return map(Passage, texts, columns.restaurant.tolist(), columns.field.tolist(), authors)
