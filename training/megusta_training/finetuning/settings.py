"""Defines the settings of encoder training. They are apart so that reading them does not import Keras."""

from typing import Annotated

import msgspec
from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]


class FinetuningSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes the fine-tuning of a pretrained CNN. It is the settings' `tuning` table."""

    blocks: Annotated[int, Meta(ge=1, le=10)] = 4  # how many of the CNN's last blocks are fine-tuned
    learning_rate: Rate = 5e-6
    epochs: Count = 6  # at most; training stops after two without improvement
    batch: Count = 16  # photos a step, on each device
    most_photos: Annotated[int, Meta(ge=10)] = 2000  # with more, the CNN learns from a sample of so many


class AutoencoderSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes the autoencoder and its training. It is the settings' `autoencoder` table."""

    code: Annotated[int, Meta(ge=16, le=2048, multiple_of=16)] = 256  # the width of a photo's vector
    learning_rate: Rate = 0.001
    epochs: Count = 12  # at most; training stops after two without improvement
    batch: Count = 16  # photos a step, on each device
    most_photos: Annotated[int, Meta(ge=10)] = 2000  # with more, it learns from a sample of so many
