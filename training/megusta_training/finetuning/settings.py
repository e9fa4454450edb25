"""Defines the settings of encoder training. They are apart so that reading them does not import Keras."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from megusta_training.gpu import has_gpu

Count = Annotated[int, Meta(ge=1)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Batch = Count | Literal["auto"]
PhotoLimit = Annotated[int, Meta(ge=10)] | Literal["auto"]

CPU_BATCH, CPU_PHOTOS = 16, 2_000
GPU_BATCH, GPU_PHOTOS = 64, 20_000


class FinetuningSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes the fine-tuning of a pretrained CNN. It is the settings' `tuning` table."""

    blocks: Annotated[int, Meta(ge=1, le=10)] = 4  # how many of the CNN's last blocks are fine-tuned
    learning_rate: Rate = 5e-6
    epochs: Count = 6  # at most; training stops after two without improvement
    batch: Batch = "auto"  # photos a step, on each device
    most_photos: PhotoLimit = "auto"  # with more, the CNN learns from a sample of so many


class AutoencoderSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes the autoencoder and its training. It is the settings' `autoencoder` table."""

    code: Annotated[int, Meta(ge=16, le=2048, multiple_of=16)] = 256  # the width of a photo's vector
    learning_rate: Rate = 0.001
    epochs: Count = 12  # at most; training stops after two without improvement
    batch: Batch = "auto"  # photos a step, on each device
    most_photos: PhotoLimit = "auto"  # with more, it learns from a sample of so many


EncoderSettings = FinetuningSettings | AutoencoderSettings


def photo_limit(settings: EncoderSettings) -> int:
    """Returns `most_photos` as a number."""
    if settings.most_photos != "auto":
        return settings.most_photos
    return GPU_PHOTOS if has_gpu() else CPU_PHOTOS


def batch_size(settings: EncoderSettings, photos: int) -> int:
    """Returns `batch` as a number. On a GPU it grows with the photos, so an epoch has no fewer steps."""
    if settings.batch != "auto":
        return settings.batch
    return min(max(CPU_BATCH * photos // CPU_PHOTOS, CPU_BATCH), GPU_BATCH) if has_gpu() else CPU_BATCH
