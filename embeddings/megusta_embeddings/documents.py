"""Tells photos of menus, receipts and other documents from the rest, zero-shot, by their nearest caption."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

PROMPTS = "prompts.npz"
DOCUMENTS = (
    "a restaurant menu with prices",
    "a menu board",
    "a receipt",
    "a page of printed text",
    "a business card",
    "a flyer",
    "a screenshot",
    "a notice with opening hours",
    "a QR code",
)
SCENES = (
    "food",
    "a dish on a table",
    "a drink",
    "the inside of a restaurant",
    "the outside of a restaurant",
    "a shop front with a sign",
    "a bar",
    "people",
    "a street",
    "a landscape",
)
LEAST_LEAD = 0.01  # in cosine, which at SigLIP's temperature is odds of three to one
PHOTOS_AT_ONCE = 8192


@dataclass(frozen=True)
class DocumentDetector:
    """Holds the captions' unit vectors, [captions, width]. They are stored with a photo encoder."""

    documents: NDArray[np.float32]
    scenes: NDArray[np.float32]

    @classmethod
    def of(cls, embed_texts: Callable[[Sequence[str]], NDArray[np.float32]]) -> Self:
        """Embeds the captions with the text tower that shares the photo encoder's space."""
        return cls(*(embed_texts([f"a photo of {each}" for each in kind]) for kind in (DOCUMENTS, SCENES)))

    def save(self, folder: Path) -> None:
        np.savez(folder / PROMPTS, documents=self.documents, scenes=self.scenes)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """Returns None for an encoder that has no text tower."""
        if not (folder / PROMPTS).exists():
            return None
        with np.load(folder / PROMPTS) as arrays:
            return cls(**arrays)

    def __call__(self, vectors: NDArray[Any]) -> NDArray[np.bool_]:
        """Marks the documents among photos' vectors, [photos, width]."""
        found = np.zeros(len(vectors), bool)
        for start in range(0, len(vectors), PHOTOS_AT_ONCE):
            photos = vectors[start : start + PHOTOS_AT_ONCE].astype(np.float32)
            lead = (photos @ self.documents.T).max(axis=1) - (photos @ self.scenes.T).max(axis=1)
            found[start : start + len(photos)] = lead > LEAST_LEAD * np.linalg.norm(photos, axis=1)
        return found
