"""Runs an exported text encoder: a folder with an ONNX graph, its weights, and a SentencePiece tokenizer."""

import string
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from megusta_common.errors import MegustaError
from megusta_embeddings.onnx_session import open_session

SPEC, GRAPH, WEIGHTS, TOKENIZER = "encoder.json", "encoder.onnx", "encoder.bin", "tokenizer.model"
MOST_TOKENS = 64  # the rest of a text is not read
TOKENS_AT_ONCE = 512

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextEncoderSpec(msgspec.Struct, frozen=True):
    """The graph takes the tokenizer's ids, [texts, tokens], and gives unit vectors, [texts, width]."""

    key: str  # the name and a hash of the weights: equal keys give equal vectors
    width: int
    start: list[int]  # the tokens before a text
    end: int  # the token after it
    is_padded: bool  # whether `end` is repeated up to `MOST_TOKENS`
    keeps_punctuation: bool
    background: list[list[float]] = []  # orthonormal directions that say nothing of a text's subject


class TextEncoder:
    """Turns texts into vectors. It loads with the first text, and threads may share it.

    The weights are memory-mapped, so all the processes of a machine share one copy.
    """

    def __init__(self, folder: Path) -> None:
        try:
            self.spec = msgspec.json.decode((folder / SPEC).read_bytes(), type=TextEncoderSpec)
        except (OSError, msgspec.DecodeError) as error:
            raise MegustaError(f"{folder} does not hold an exported text encoder: {error}") from error
        self.folder, self.key, self.width = folder, self.spec.key, self.spec.width
        self._loading = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Returns [texts, width]. A text's vector does not depend on the others."""
        vectors = np.empty((len(texts), self.width), np.float32)
        tokens = [self.tokens(text) for text in texts]
        by_length = defaultdict(list)  # so that a batch needs no mask
        for row, own in enumerate(tokens):
            by_length[len(own)].append(row)
        for length, rows in by_length.items():
            for start in range(0, len(rows), step := TOKENS_AT_ONCE // length):
                batch = rows[start : start + step]
                ids = np.array([tokens[row] for row in batch], np.int64)
                vectors[batch] = self._load()[1].run(None, {"tokens": ids})[0]
        return vectors

    def embed_query(self, text: str) -> NDArray[np.float32]:
        """Returns a text's vector without its `background`, and so the shorter the less it means.

        A word that the encoder does not know lies near every other such word, as most names are, and a vague
        text lies near everything. Taking those directions out (Mu and Viswanath, 2018) leaves them unrelated.
        """
        (vector,), background = self.embed([text]), np.array(self.spec.background, np.float32)
        return np.asarray(vector - background.dot(vector).dot(background))

    def knows(self, word: str) -> bool:
        """Tells whether a word is so common that it is one token."""
        return len(self._load()[0].encode(word)) == 1

    def tokens(self, text: str) -> list[int]:
        """Returns the ids that the graph is given for a text, which is read in lower case."""
        spec = self.spec
        text = text.lower() if spec.keeps_punctuation else text.lower().translate(_NO_PUNCTUATION)
        tokens: list[int] = (spec.start + self._load()[0].encode(text))[: MOST_TOKENS - 1]
        return tokens + [spec.end] * (MOST_TOKENS - len(tokens) if spec.is_padded else 1)

    def _load(self) -> tuple[Any, Any]:
        with self._loading:
            if self._loaded is None:
                from sentencepiece import SentencePieceProcessor

                tokenizer = SentencePieceProcessor(model_file=str(self.folder / TOKENIZER))
                self._loaded = tokenizer, open_session(self.folder / GRAPH)
            return self._loaded
