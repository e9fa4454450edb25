"""Embeds many photos, through a cache that holds a vector for each encoder and content.

Each encoder has a pack at CACHE/ENCODER_KEY, where a photo's digest names its little-endian float16 vector.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from megusta_common.packs import Pack, PackWriter
from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_embeddings import cluster, remote
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_embeddings.encoder import Encoder

STORED = np.dtype("<f2")
# More threads than cores, so that decoding and reading never leave the encoder idle.
THREADS = min((os.cpu_count() or 1) + 2, 32)
LARGEST_BATCH = 16
MOST_REMOTE = 256  # batches on their way through a cluster at once

# A photo's digest, its vector and whether that is new, or why it has none.
Outcome = tuple[str, NDArray[np.float16], bool] | PhotoError


@dataclass(frozen=True)
class EmbeddedPhotos:
    """The vectors of some photos, without those that could not be read."""

    readable: NDArray[np.bool_]  # one for each path
    digests: list[str]  # of the readable photos, in order
    vectors: NDArray[np.float16]  # [readable photos, width]


def digest(photo: bytes) -> str:
    """Returns the SHA-256 of a photo's bytes, which names it in the cache and in HOME."""
    return hashlib.sha256(photo).hexdigest()


def embed_photos(paths: Sequence[Path], encoder: Encoder, cache: Path | None) -> EmbeddedPhotos:
    """Returns a vector for every readable photo. The others are named in a warning and skipped."""
    readable = np.zeros(len(paths), bool)
    digests: list[str] = []
    vectors = np.empty((len(paths), encoder.width), np.float16)
    if pack := vector_pack(cache / encoder.key) if cache else None:
        pack.take_in_files()
    outcomes = track(_outcomes(paths, encoder, pack), "Embedding photos", len(paths))
    with PackWriter(pack) if pack else nullcontext() as writer:
        for row, outcome in enumerate(outcomes):
            if isinstance(outcome, PhotoError):
                log.warning("Skipped %s: %s", paths[row], outcome)
                continue
            photo_digest, vector, is_new = outcome
            readable[row], vectors[len(digests)] = True, vector
            digests.append(photo_digest)
            if writer and is_new:
                writer.add(photo_digest, vector_bytes(vector), paths[row])
    return EmbeddedPhotos(readable, digests, vectors[: len(digests)])


def vector_pack(folder: Path) -> Pack:
    """Returns the pack in one encoder's folder of the cache."""
    return Pack(folder, page_bytes=512)


def vector_packs(cache: Path) -> list[Pack]:
    """Returns the pack of every encoder that has one."""
    return [vector_pack(folder) for folder in sorted(cache.glob("*/"))]


def vector_bytes(vector: NDArray[np.floating]) -> bytes:
    return vector.astype(STORED).tobytes()


def read_vector(pack: Pack, photo_digest: str, width: int) -> NDArray[np.float16] | None:
    """Returns a cached vector, or None if it is missing or came from a file that a crash had wrecked."""
    data = pack.get(photo_digest) or b""
    is_whole = len(data) == width * STORED.itemsize and any(data)
    return np.frombuffer(data, STORED) if is_whole else None


def delete_vectors(cache: Path, digests: Collection[str]) -> None:
    """Deletes these photos' vectors, whichever encoder made them.

    Delete the photos first: a run that is embedding one just then will see that, and drop its vector.
    """
    for pack in vector_packs(cache):
        pack.remove(digests)


def _outcomes(paths: Sequence[Path], encoder: Encoder, pack: Pack | None) -> Iterator[Outcome]:
    """Yields one outcome for each path, in order."""
    # Handing a batch to a thread costs more than reading a cached vector does.
    threads, size = THREADS, max(min(len(paths) // 1000 + 1, LARGEST_BATCH), encoder.batch)
    batches: Iterable[list[Path]] = (list(paths[at : at + size]) for at in range(0, len(paths), size))
    embed: Callable[[list[bytes]], remote.Vectors] = partial(remote.embed_batch, encoder)
    if workers := cluster.current():
        threads, batches = min(THREADS + 2 * workers.count("CPU"), MOST_REMOTE), remote.batches(paths)
        embed = remote.RemoteEncoder(encoder, workers).embed_batch
    read_or_embed = partial(_read_or_embed, embed=embed, pack=pack, width=encoder.width)
    for outcomes in thread_map(read_or_embed, batches, threads):
        yield from outcomes


def _read_or_embed(
    paths: list[Path], embed: Callable[[list[bytes]], remote.Vectors], pack: Pack | None, width: int
) -> list[Outcome]:
    outcomes: dict[Path, Outcome] = {}
    uncached: dict[Path, tuple[str, bytes]] = {}
    for path in paths:
        try:
            photo = read_photo(path)
        except PhotoError as error:
            outcomes[path] = error
            continue
        photo_digest = digest(photo)
        if pack and (cached := read_vector(pack, photo_digest, width)) is not None:
            outcomes[path] = photo_digest, cached, False
        else:
            uncached[path] = photo_digest, photo
    vectors = embed([photo for _, photo in uncached.values()]) if uncached else []
    for (path, (photo_digest, _)), vector in zip(uncached.items(), vectors, strict=True):
        outcomes[path] = (
            vector if isinstance(vector, PhotoError) else (photo_digest, vector.astype(STORED), True)
        )
    return [outcomes[path] for path in paths]
