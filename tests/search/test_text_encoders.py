"""The exported text encoders, against their published weights in floats."""

import numpy as np
import pytest
from safetensors import safe_open
from scipy.special import softmax

from megusta_training.encoders.text import MINILM, SIGLIP, exported_text
from megusta_training.encoders.weights import weights_folder

pytestmark = pytest.mark.slow


def test_siglips_tower_gives_the_vector_of_its_formula():
    encoder, text = exported_text(SIGLIP), "A terrace, with a view!"
    with safe_open(weights_folder(SIGLIP) / "model.safetensors", "numpy") as file:

        def weight(name):
            return file.get_tensor(f"text_model.{name}")

        def dense(x, name):
            return x @ weight(f"{name}.weight").T + weight(f"{name}.bias")

        def norm(x, name):
            x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
            return x * weight(f"{name}.weight") + weight(f"{name}.bias")

        x = weight("embeddings.token_embedding.weight")[encoder.tokens(text)]
        x += weight("embeddings.position_embedding.weight")
        for layer in (f"encoder.layers.{number}." for number in range(12)):
            normed = norm(x, layer + "layer_norm1")
            q, k, v = (dense(normed, f"{layer}self_attn.{part}_proj").reshape(64, 12, 64) for part in "qkv")
            attended = np.einsum("hts,shw->thw", softmax(np.einsum("thw,shw->hts", q, k) / 8, axis=-1), v)
            x += dense(attended.reshape(64, -1), layer + "self_attn.out_proj")
            h = dense(norm(x, layer + "layer_norm2"), layer + "mlp.fc1")
            x += dense(h * (1 + np.tanh(0.79788 * h * (1 + 0.044715 * h * h))) / 2, layer + "mlp.fc2")
        expected = dense(norm(x[-1], "final_layer_norm"), "head")
    assert encoder.embed([text])[0] @ expected / np.linalg.norm(expected) > 0.998


def test_translations_lie_together_whatever_else_is_in_the_batch():
    encoder, texts = (
        exported_text(MINILM),
        ["ice cream", "helado", "아이스크림", "a parking lot", "word " * 500],
    )
    vectors = encoder.embed(texts)
    assert (vectors[1:3] @ vectors[0] > 0.9).all() and vectors[3] @ vectors[0] < 0.3
    assert np.allclose(vectors, [encoder.embed([text])[0] for text in texts], atol=1e-4)
