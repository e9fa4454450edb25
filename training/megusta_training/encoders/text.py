"""Lists the networks that turn a text into a vector, and exports them. That needs no Keras."""

import hashlib
import shutil
from functools import partial
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import msgspec
import numpy as np
from msgspec.structs import replace

from megusta_embeddings.text_encoder import GRAPH, SPEC, TOKENIZER, WEIGHTS, TextEncoder, TextEncoderSpec
from megusta_training.encoders.export_cache import cached_export
from megusta_training.encoders.weights import weights_folder

SIGLIP = "google/siglip-base-patch16-224"  # its vectors lie in the space of its image tower's
MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # compares texts, in 50 languages
RECIPE = 3  # raise it when a graph changes, so that earlier exports are passed over

# Each model's tokenizer file, and its spec, whose key names its function in `text_graphs`.
_MODELS = {
    SIGLIP: ("spiece.model", TextEncoderSpec("siglip", 768, [], 1, is_padded=True, keeps_punctuation=False)),
    MINILM: (
        "sentencepiece.bpe.model",
        TextEncoderSpec("minilm", 384, [1], 2, is_padded=False, keeps_punctuation=True),
    ),
}
# SigLIP learned no contrast between texts, so it finds these like any other.
_VAGUE_TEXTS = (
    "a place, service, something, shop, business, people, events, things to do, local, a restaurant, food, "
    "information, good, help, new, work"
)


def exported_text(repository: str) -> TextEncoder:
    """Returns a text encoder from the user's cache. For a photo encoder's own, give its `text_space`."""
    name = _MODELS[repository][1].key
    return TextEncoder(cached_export(f"{name}_text", RECIPE, partial(_export, repository)))


def _export(repository: str, folder: Path) -> None:
    import onnx
    from safetensors import safe_open

    from megusta_training.encoders import text_graphs

    tokenizer, spec = _MODELS[repository]
    source = weights_folder(repository, ("model.safetensors", tokenizer))
    with safe_open(source / "model.safetensors", "numpy") as weights:
        graph = getattr(text_graphs, spec.key)(weights.get_tensor)
    folder.mkdir()
    onnx.save(graph, folder / GRAPH, save_as_external_data=True, location=WEIGHTS)
    shutil.copyfile(source / tokenizer, folder / TOKENIZER)
    key = f"{spec.key}-{hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest()[:16]}"
    (folder / SPEC).write_bytes(msgspec.json.encode(spec))
    samples = [_random_strings(128), *([_VAGUE_TEXTS.split(", ")] if repository == SIGLIP else [])]
    means = np.column_stack([vectors.mean(axis=0) for vectors in map(TextEncoder(folder).embed, samples)])
    background = np.linalg.qr(means).Q.T.tolist()
    (folder / SPEC).write_bytes(msgspec.json.encode(replace(spec, key=key, background=background)))


def _random_strings(count: int) -> list[str]:
    """Returns strings that mean nothing: half of any letters, and half of syllables, as names are."""
    rng = np.random.default_rng(0)
    syllables = list(map("".join, product("bcdfghklmnprstvz", "aeiou", ["", "", "l", "n", "r", "s"])))
    kinds = [(list(ascii_lowercase), 3, 10), (syllables, 2, 4)] * (count // 2)
    return ["".join(rng.choice(parts, rng.integers(fewest, most))) for parts, fewest, most in kinds]
