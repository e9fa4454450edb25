"""What the training of a CNN can be told."""

from typing import Annotated

import msgspec
from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]


class TuningSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    blocks: Annotated[int, Meta(ge=1, le=10)] = 4  # how many of the CNN's last blocks are fine-tuned
    learning_rate: Rate = 5e-6
    epochs: Count = 6  # at most; it stops after two that bring nothing
    batch: Count = 16  # photos a step, on each device
    most_photos: Annotated[int, Meta(ge=10)] = 2000  # with more, the CNN learns from a sample of so many


class AutoencoderSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    code: Annotated[int, Meta(ge=16, le=2048, multiple_of=16)] = 256  # the width of a photo's vector
    learning_rate: Rate = 0.001
    epochs: Count = 12  # at most; it stops after two that bring nothing
    batch: Count = 16  # photos a step, on each device
    most_photos: Annotated[int, Meta(ge=10)] = 2000  # with more, it learns from a sample of so many
