"""Keeps the cache's log of deletions and the bucket's the same. Each gains what the other has."""

from contextlib import suppress

from megusta_recommender.registry.s3.bucket import Bucket, Object, Overtaken
from megusta_recommender.registry.s3.mirror import Mirror
from megusta_recommender.store.binding import Stores
from megusta_recommender.store.deletions import decode_lines, encode_lines, scrubbed


class SharedDeletions:
    def __init__(self, bucket: Bucket, mirror: Mirror, stores: Stores) -> None:
        self._bucket, self._mirror, self._stores, self._log = bucket, mirror, stores, stores.deletions
        self._exchanged: tuple[Object | None, object] = None, None  # both logs, when they were last the same

    def exchange(self) -> None:
        key = self._log.file.name
        while True:
            shared, stamp = self._bucket.get(key, self._exchanged[0]), self._log.stamp()
            if (shared, stamp) == self._exchanged:
                return
            own, binding = self._stores.binding(), self._mirror.read()[1].binding
            if (own and own.lineage) != (binding and binding.lineage):  # the cache is still another HOME's
                return
            theirs = decode_lines(shared.content.splitlines() if shared else ())
            merged = scrubbed([*theirs, *(ours := self._log.after(0))])
            if merged != ours or (shared and not stamp):
                self._log.add(sorted(set(merged).difference(ours)))
                self._log.scrub()
            if not binding or (merged == theirs and (shared or not stamp)):
                self._exchanged = shared, stamp
                return
            with suppress(Overtaken):
                self._bucket.replace(key, shared, encode_lines(merged))
