"""Embedding many photos, through a cache that holds one small file for each encoder and content.

A file is the vector in little-endian float16, at CACHE/ENCODER_KEY/ab/abcdef…. So there is no lock to
hold, a killed run keeps all that it made, and a deleted vector lingers in no journal or free page.
"""

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from megusta_embeddings import cluster
from megusta_embeddings.decoding import PhotoError, read_photo
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.progress import log, track
from megusta_embeddings.remote import RemoteEncoder

STORED = np.dtype("<f2")
# More threads than cores, so that decoding and reading never leave the encoder idle.
THREADS = min((os.cpu_count() or 1) + 2, 32)
MOST_REMOTE = 256  # photos on their way through a cluster at once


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
    for row, job in enumerate(track(_jobs(paths, encoder, cache), "Embedding photos", len(paths))):
        try:
            content, vectors[len(digests)] = job.result()
        except PhotoError as error:
            log.warning("Skipped %s: %s", paths[row], error)
        else:
            readable[row] = True
            digests.append(content)
    return Embedded(readable, digests, vectors[: len(digests)])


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


def _jobs(
    paths: Sequence[Path], encoder: Encoder, cache: Path | None
) -> Iterator[Future[tuple[str, NDArray[np.float16]]]]:
    """One job a path, in order. Few are begun ahead, which bounds memory and lets Ctrl-C stop at once."""
    threads = THREADS
    if workers := cluster.current():
        encoder = RemoteEncoder(encoder.folder, workers)
        threads = min(THREADS + 2 * workers.count("CPU"), MOST_REMOTE)
    with ThreadPoolExecutor(threads) as pool:
        begun: deque[Future[tuple[str, NDArray[np.float16]]]] = deque()
        for path in paths:
            begun.append(pool.submit(_embed_one, path, encoder, cache))
            if len(begun) > 4 * threads:
                yield begun.popleft()
        yield from begun


def _embed_one(path: Path, encoder: Encoder, cache: Path | None) -> tuple[str, NDArray[np.float16]]:
    photo = read_photo(path)
    content = digest(photo)
    entry = _entry(cache / encoder.key, content) if cache else None
    if entry and (vector := _stored(entry, encoder.width)) is not None:
        return content, vector
    vector = encoder.embed(photo).astype(STORED)
    if entry:
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_bytes(vector.tobytes())
        if not path.exists():  # erased meanwhile: see `forget`
            entry.unlink(missing_ok=True)
    return content, vector


def _stored(entry: Path, width: int) -> NDArray[np.float16] | None:
    """None for a file that is missing, cut short by a kill or zeroed by a power cut."""
    try:
        data = entry.read_bytes()
    except FileNotFoundError:
        return None
    whole = len(data) == width * STORED.itemsize and any(data)
    return np.frombuffer(data, STORED) if whole else None
