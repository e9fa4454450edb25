"""Builds the image tower of SigLIP (Zhai et al., 2023), whose vectors share a space with its text tower's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import safe_open

from megusta_training.backend import keras
from megusta_training.encoders import PRETRAINED
from megusta_training.encoders.weights import REVISIONS

layers, ops = keras.layers, keras.ops

REPOSITORY = PRETRAINED["siglip"]
REVISION = REVISIONS[REPOSITORY]
SHAPE = (224, 224, 3)
PATCH, WIDTH, HEADS = 16, 768, 12
BLOCKS = tuple(f"block{number}" for number in range(12))


@dataclass(frozen=True)
class Tower:
    """Adds the layers of either tower with their weights, which it finds by their names in the checkpoint."""

    checkpoint: Any  # an open safetensors file
    prefix: str  # vision_model or text_model

    def weight(self, name: str) -> NDArray[Any]:
        tensor: NDArray[Any] = self.checkpoint.get_tensor(f"{self.prefix}.{name}")
        return tensor

    def parameters(self, name: str) -> list[NDArray[Any]]:
        """Returns a layer's kernel, transposed as Keras holds it, and its bias."""
        return [self.weight(f"{name}.weight").T, self.weight(f"{name}.bias")]

    def dense(self, tokens: Any, name: str) -> Any:
        return _dense(tokens, *self.parameters(name))

    def layer_norm(self, tokens: Any, name: str) -> Any:
        return _apply(layers.LayerNormalization(epsilon=1e-6), tokens, self.parameters(name))

    def mlp(self, tokens: Any, name: str) -> Any:
        hidden = ops.gelu(self.dense(tokens, f"{name}.fc1"), approximate=True)
        return self.dense(hidden, f"{name}.fc2")

    def block(self, tokens: Any, number: int) -> Any:
        """Adds one transformer block, from [batch, tokens, 768] to the same."""
        name = f"encoder.layers.{number}"
        normalised = self.layer_norm(tokens, f"{name}.layer_norm1")
        attended = _attention(*(self.dense(normalised, f"{name}.self_attn.{part}_proj") for part in "qkv"))
        tokens = tokens + self.dense(attended, f"{name}.self_attn.out_proj")
        update = self.mlp(self.layer_norm(tokens, f"{name}.layer_norm2"), f"{name}.mlp")
        return layers.Add(name=BLOCKS[number])([tokens, update])


def network(folder: Path) -> Any:
    """Returns the model from RGB pictures, [batch, 224, 224, 3] from 0 to 255, to vectors, [batch, 768]."""
    with safe_open(folder / "model.safetensors", "numpy") as checkpoint:
        tower, pictures = Tower(checkpoint, "vision_model"), keras.Input(SHAPE)
        tokens = _embed_patches(tower, layers.Rescaling(2 / 255, -1.0)(pictures))
        for number in range(len(BLOCKS)):
            tokens = tower.block(tokens, number)
        return keras.Model(pictures, _attention_pool(tower, tower.layer_norm(tokens, "post_layernorm")))


def _embed_patches(tower: Tower, pictures: Any) -> Any:
    kernel, bias = tower.parameters("embeddings.patch_embedding")
    convolution = layers.Conv2D(WIDTH, PATCH, PATCH, kernel_initializer="zeros")
    patches = _apply(convolution, pictures, [kernel.swapaxes(0, 1), bias])
    return layers.Reshape((-1, WIDTH))(patches) + tower.weight("embeddings.position_embedding.weight")[None]


def _attention_pool(tower: Tower, tokens: Any) -> Any:
    """Pools [batch, tokens, 768] to [batch, 768] by the attention of one learned query."""
    kernels = tower.weight("head.attention.in_proj_weight").reshape(3, WIDTH, WIDTH)
    biases = tower.weight("head.attention.in_proj_bias").reshape(3, WIDTH)
    probe = tower.weight("head.probe").reshape(WIDTH)
    query = (kernels[0] @ probe + biases[0]).reshape(HEADS, -1) / (WIDTH // HEADS) ** 0.5
    # The query is constant, so it folds into the keys' kernel. Their bias shifts every logit alike.
    to_logits = (query[:, :, None] * kernels[1].reshape(HEADS, -1, WIDTH)).sum(axis=1).T
    shares = ops.softmax(_dense(tokens, to_logits, 0 * query[:, 0]), axis=1)
    values = layers.Reshape((-1, HEADS, WIDTH // HEADS))(_dense(tokens, kernels[2].T, biases[2]))
    attended = layers.Flatten()(ops.sum(values * ops.expand_dims(shares, -1), axis=1))
    pooled = tower.dense(attended, "head.attention.out_proj")
    return pooled + tower.mlp(tower.layer_norm(pooled, "head.layernorm"), "head.mlp")


def _attention(queries: Any, keys: Any, values: Any) -> Any:
    def by_head(tokens: Any) -> Any:
        return ops.transpose(layers.Reshape((-1, HEADS, WIDTH // HEADS))(tokens), (0, 2, 1, 3))

    logits = ops.matmul(by_head(queries), ops.transpose(by_head(keys), (0, 1, 3, 2)))
    attended = ops.matmul(ops.softmax(logits / (WIDTH // HEADS) ** 0.5), by_head(values))
    return layers.Reshape((-1, WIDTH))(ops.transpose(attended, (0, 2, 1, 3)))


def _dense(tokens: Any, kernel: NDArray[Any], bias: NDArray[Any]) -> Any:
    return _apply(layers.Dense(len(bias), kernel_initializer="zeros"), tokens, [kernel, bias])


def _apply(layer: Any, inputs: Any, weights: list[NDArray[Any]]) -> Any:
    outputs = layer(inputs)
    layer.set_weights(weights)
    return outputs
