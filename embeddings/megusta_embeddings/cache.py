"""Embeds many photos, through a cache that holds one small file for each encoder and content.

A file is the vector in little-endian float16, at CACHE/ENCODER_KEY/ab/abcdef…. So there is no lock to
hold, a killed run keeps all that it made, and a deleted vector lingers in no journal or free page.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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

Outcome = tuple[str, NDArray[np.float16]] | PhotoError  # a photo's digest and vector, or why it has none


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
    for row, outcome in enumerate(track(_outcomes(paths, encoder, cache), "Embedding photos", len(paths))):
        if isinstance(outcome, PhotoError):
            log.warning("Skipped %s: %s", paths[row], outcome)
        else:
            photo_digest, vectors[len(digests)] = outcome
            readable[row] = True
            digests.append(photo_digest)
    return EmbeddedPhotos(readable, digests, vectors[: len(digests)])


def write_vector(folder: Path, photo_digest: str, vector: NDArray[np.floating]) -> Path:
    """Caches the vector of the photo with this digest in one encoder's folder, and returns its file."""
    entry = _entry(folder, photo_digest)
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.write_bytes(vector.astype(STORED).tobytes())
    return entry


def read_vector(folder: Path, photo_digest: str, width: int) -> NDArray[np.float16] | None:
    """Returns a cached vector, or None if it is missing, cut short by a kill or zeroed by a power cut."""
    try:
        data = _entry(folder, photo_digest).read_bytes()
    except FileNotFoundError:
        return None
    is_whole = len(data) == width * STORED.itemsize and any(data)
    return np.frombuffer(data, STORED) if is_whole else None


def delete_vectors(cache: Path, digests: Iterable[str]) -> None:
    """Deletes these photos' vectors, whichever encoder made them.

    Delete the photos first: a run that is embedding one just then will see that, and drop its vector.
    """
    encoders = list(cache.glob("*/"))
    for photo_digest in digests:
        for folder in encoders:
            _entry(folder, photo_digest).unlink(missing_ok=True)


def _entry(folder: Path, photo_digest: str) -> Path:
    return folder / photo_digest[:2] / photo_digest


def _outcomes(paths: Sequence[Path], encoder: Encoder, cache: Path | None) -> Iterator[Outcome]:
    """Yields one outcome for each path, in order."""
    # Handing a batch to a thread costs more than reading a cached vector does.
    threads, size = THREADS, max(min(len(paths) // 1000 + 1, LARGEST_BATCH), encoder.batch)
    batches: Iterable[list[Path]] = (list(paths[at : at + size]) for at in range(0, len(paths), size))
    embed: Callable[[list[bytes]], remote.Vectors] = partial(remote.embed_batch, encoder)
    if workers := cluster.current():
        threads, batches = min(THREADS + 2 * workers.count("CPU"), MOST_REMOTE), remote.batches(paths)
        embed = remote.RemoteEncoder(encoder, workers).embed_batch
    folder = cache / encoder.key if cache else None
    read_or_embed = partial(_read_or_embed, embed=embed, folder=folder, width=encoder.width)
    for outcomes in thread_map(read_or_embed, batches, threads):
        yield from outcomes


def _read_or_embed(
    paths: list[Path], embed: Callable[[list[bytes]], remote.Vectors], folder: Path | None, width: int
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
        if folder and (cached := read_vector(folder, photo_digest, width)) is not None:
            outcomes[path] = photo_digest, cached
        else:
            uncached[path] = photo_digest, photo
    vectors = embed([photo for _, photo in uncached.values()]) if uncached else []
    for (path, (photo_digest, _)), vector in zip(uncached.items(), vectors, strict=True):
        outcomes[path] = vector if isinstance(vector, PhotoError) else (photo_digest, vector.astype(STORED))
        if folder and not isinstance(vector, PhotoError):
            entry = write_vector(folder, photo_digest, vector)
            if not path.exists():  # erased meanwhile: see `delete_vectors`
                entry.unlink(missing_ok=True)
    return [outcomes[path] for path in paths]
