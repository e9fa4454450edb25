"""Goes between a snapshot's rows and the short hashes of their ids, by which cursors name restaurants."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Rows
from megusta_recommender.data.ids import hash_ids, hash_numbers
from megusta_recommender.registry.version import Version


class IdHashes:
    def __init__(self, version: Version, new_ids: Iterable[str]) -> None:
        self._version, self._trained, self._added = version, version.id_hashes, hash_ids(new_ids)

    def take(self, rows: Rows) -> NDArray[np.void]:
        hashes = self._trained.take(rows, mode="clip")
        if len(self._added) and (added := rows >= len(self._trained)).any():
            hashes[added] = self._added[rows[added] - len(self._trained)]
        return hashes

    def rows_of(self, hashes: bytes) -> list[int]:
        """Returns in order the rows that have any of these hashes, which are laid end to end."""
        wanted = hash_numbers(np.frombuffer(hashes, self._trained.dtype))
        rows: list[int] = self._version.rows_by_hash.with_any(wanted).rows().tolist()
        if len(self._added):
            rows += (len(self._trained) + np.flatnonzero(np.isin(hash_numbers(self._added), wanted))).tolist()
        return rows
