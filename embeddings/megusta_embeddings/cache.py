"""Embedding many photos, through a cache that holds one small file for each encoder and content.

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
from megusta_common.threads import in_threads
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
class Embedded:
    readable: NDArray[np.bool_]  # one for each path
    digests: list[str]  # of the readable photos, in order
    vectors: NDArray[np.float16]  # [readable photos, width]


def digest(photo: bytes) -> str:
    return hashlib.sha256(photo).hexdigest()


def embed_photos(paths: Sequence[Path], encoder: Encoder, cache: Path | None) -> Embedded:
    """A vector for every readable photo. The others are named in a warning and skipped."""
    readable = np.zeros(len(paths), bool)
    digests: list[str] = []
    vectors = np.empty((len(paths), encoder.width), np.float16)
    for row, outcome in enumerate(track(_outcomes(paths, encoder, cache), "Embedding photos", len(paths))):
        if isinstance(outcome, PhotoError):
            log.warning("Skipped %s: %s", paths[row], outcome)
        else:
            content, vectors[len(digests)] = outcome
            readable[row] = True
            digests.append(content)
    return Embedded(readable, digests, vectors[: len(digests)])


def remember(folder: Path, content: str, vector: NDArray[np.floating]) -> Path:
    """Keeps the vector of the photo with this digest in one encoder's folder, and returns its file."""
    entry = _entry(folder, content)
    entry.parent.mkdir(parents=True, exist_ok=True)
    entry.write_bytes(vector.astype(STORED).tobytes())
    return entry


def recall(folder: Path, content: str, width: int) -> NDArray[np.float16] | None:
    """Returns None for a vector that is missing, cut short by a kill or zeroed by a power cut."""
    try:
        data = _entry(folder, content).read_bytes()
    except FileNotFoundError:
        return None
    whole = len(data) == width * STORED.itemsize and any(data)
    return np.frombuffer(data, STORED) if whole else None


def forget(cache: Path, digests: Iterable[str]) -> None:
    """Deletes these photos' vectors, whichever encoder made them.

    Delete the photos first: a run that is embedding one just then will see that, and drop its vector.
    """
    encoders = list(cache.glob("*/"))
    for content in digests:
        for folder in encoders:
            _entry(folder, content).unlink(missing_ok=True)


def _entry(folder: Path, content: str) -> Path:
    return folder / content[:2] / content


def _outcomes(paths: Sequence[Path], encoder: Encoder, cache: Path | None) -> Iterator[Outcome]:
    """One a path, in order."""
    # Handing a batch to a thread costs more than reading a cached vector does.
    threads, size = THREADS, min(len(paths) // 1000 + 1, LARGEST_BATCH)
    batches: Iterable[list[Path]] = (list(paths[at : at + size]) for at in range(0, len(paths), size))
    embed: Callable[[list[bytes]], remote.Vectors] = partial(remote.embed_each, encoder)
    if workers := cluster.current():
        threads, batches = min(THREADS + 2 * workers.count("CPU"), MOST_REMOTE), remote.batches(paths)
        embed = remote.RemoteEncoder(encoder, workers).embed_each
    folder = cache / encoder.key if cache else None
    for outcomes in in_threads(
        lambda batch: _embed_batch(batch, embed, folder, encoder.width), batches, threads
    ):
        yield from outcomes


def _embed_batch(
    paths: list[Path], embed: Callable[[list[bytes]], remote.Vectors], folder: Path | None, width: int
) -> list[Outcome]:
    outcomes: dict[Path, Outcome] = {}
    unknown: dict[Path, tuple[str, bytes]] = {}
    for path in paths:
        try:
            photo = read_photo(path)
        except PhotoError as error:
            outcomes[path] = error
            continue
        content = digest(photo)
        if folder and (kept := recall(folder, content, width)) is not None:
            outcomes[path] = content, kept
        else:
            unknown[path] = content, photo
    vectors = embed([photo for _, photo in unknown.values()]) if unknown else []
    for (path, (content, _)), vector in zip(unknown.items(), vectors, strict=True):
        outcomes[path] = vector if isinstance(vector, PhotoError) else (content, vector.astype(STORED))
        if folder and not isinstance(vector, PhotoError):
            entry = remember(folder, content, vector)
            if not path.exists():  # erased meanwhile: see `forget`
                entry.unlink(missing_ok=True)
    return [outcomes[path] for path in paths]
