"""Finding the data's folders of labelled pictures."""

from pathlib import Path

from megusta_training.pixels.pictures import FORMATS


def labelled(data: Path, pattern: str) -> Path | None:
    """The first that matches and has two subfolders or more with pictures right in them."""
    for folder in sorted(data.glob(pattern)):
        if len({file.parent for file in folder.glob("*/*") if file.suffix.lower() in FORMATS}) > 1:
            return folder
    return None
