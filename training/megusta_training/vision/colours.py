"""Keeping a photo's colours, by restyling its luminance alone (Gatys et al., 2016, "Preserving Color")."""

import numpy as np
from PIL import Image

from megusta_training.vision.pictures import as_picture, as_pixels, resized


def grey(picture: Image.Image) -> Image.Image:
    return picture.convert("L").convert("RGB")


def lit_like(style: Image.Image, photo: Image.Image) -> Image.Image:
    """In grey, with the photo's brightness and contrast, or a dark painting would muddy the colours."""
    ours, theirs = as_pixels(grey(style)), as_pixels(grey(photo))
    contrast = theirs.std() / np.maximum(ours.std(), 1 / 255)
    return as_picture((ours - ours.mean()) * contrast + theirs.mean())


def coloured_like(picture: Image.Image, photo: Image.Image) -> Image.Image:
    _, blue, red = resized(photo, picture.size).convert("YCbCr").split()
    return Image.merge("YCbCr", (picture.convert("L"), blue, red)).convert("RGB")
