"""Writes what a version needs for search by words: its text index, and the encoders of queries."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from megusta_common.errors import MegustaError
from megusta_common.progress import log, track
from megusta_common.threads import thread_map
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.text_encoder import TextEncoder
from megusta_recommender.core.arrays import Floats
from megusta_recommender.data.dataset import Dataset
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import TEXT_ENCODERS, TEXT_INDEX, UNREADABLE
from megusta_recommender.search.encoders import CAPTIONS, SENTENCES, texts_to_embed
from megusta_recommender.search.passages import REVIEW, Passage, listing_passages, sentences
from megusta_recommender.search.text_index import TextIndex
from megusta_training.encoders.text import MINILM, exported_text
from megusta_training.settings import SearchSettings

TEXTS_AT_ONCE = 64


def write_search(folder: Path, dataset: Dataset, home: Home, settings: SearchSettings) -> None:
    """Adds to a version's folder, which has its photo encoder already. Ids alone add nothing."""
    passages = listing_passages(enumerate(dataset.restaurants))
    passages += islice(_review_passages(dataset, home), settings.indexed_sentences)
    photo_space = Encoder(folder / "encoder").spec.text_space if (folder / "encoder").exists() else None
    spaces = {
        SENTENCES: (MINILM if passages else None, settings.embedded_sentences),
        CAPTIONS: (photo_space, settings.captions),
    }
    vectors = {}
    for space, (repository, most) in spaces.items():
        if settings.meaning and repository and (encoder := _install(repository, space, folder, home)):
            known = _earlier_vectors(space, encoder, home)
            vectors[space] = _embed(texts_to_embed(space, passages, most), encoder, known)
    if passages:
        TextIndex.of(passages).with_vectors(vectors).save(folder / TEXT_INDEX)


def _review_passages(dataset: Dataset, home: Home) -> Iterator[Passage]:
    """Yields the sentences of one review of each restaurant, then of another, so that a limit is fair."""
    reviews, user_key = dataset.texts, home.stores.user_keys()
    turns = pd.Series(reviews.restaurant).groupby(reviews.restaurant).cumcount().to_numpy()
    for row in turns.argsort(kind="stable").tolist():
        restaurant, author = reviews.restaurant.item(row), user_key(dataset.user_ids[reviews.user[row]])
        yield from (Passage(text, restaurant, REVIEW, author) for text in sentences(reviews.texts[row]))


def _install(repository: str, space: str, version: Path, home: Home) -> TextEncoder | None:
    """Puts an encoder in a version. Its files are links to an earlier version's, where those are whole."""
    try:
        source = exported_text(repository).folder
    except MegustaError as error:
        log.warning("%s Until then, this version's search goes without it.", error)
        return None
    (folder := version / TEXT_ENCODERS / space).mkdir(parents=True)
    for file in source.iterdir():
        for earlier in home.folders.path.glob(f"*/{TEXT_ENCODERS}/{space}/{file.name}"):
            with suppress(OSError):  # not every file system has links
                if filecmp.cmp(earlier, file, shallow=False):
                    os.link(earlier, folder / file.name)
                    break
        else:
            shutil.copyfile(file, folder / file.name)
    return TextEncoder(folder)


def _earlier_vectors(space: str, encoder: TextEncoder, home: Home) -> dict[str, Floats]:
    """Returns the newest version's vectors by text. With no cache but that, erased text lingers in none."""
    with suppress(MegustaError, KeyError, *UNREADABLE):
        for version in map(home.open_verified, home.names()[-1:]):
            if (index := version.text_index) and version.search_encoders[space].key == encoder.key:
                return index.vectors[space].by_text(index.texts)
    return {}


def _embed(texts: list[str], encoder: TextEncoder, known: dict[str, Floats]) -> dict[str, Floats]:
    vectors = {text: known[text] for text in texts if text in known}
    new = sorted((text for text in texts if text not in known), key=len)
    batches = [new[start : start + TEXTS_AT_ONCE] for start in range(0, len(new), TEXTS_AT_ONCE)]
    embedded = track(thread_map(encoder.embed, batches, os.cpu_count() or 1), "Embedding texts", len(batches))
    for own, batch in zip(embedded, batches, strict=True):
        vectors.update(zip(batch, own, strict=True))
    return vectors
