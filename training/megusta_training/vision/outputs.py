"""Where results are written. All of it is settled before the long work, and no input is written over."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_training.vision.pictures import FORMATS

STRIP, SCORES = ".strip.jpg", ".scores.png"  # beside a result, and named after it


def destinations(content: Path, out: Path) -> dict[Path, Path]:
    """For each photo. A folder's go to the same places under `out`, as JPEG if they are of another format."""
    if not content.is_dir():
        if out.is_dir() or out.suffix.lower() not in FORMATS:
            raise MegustaError(f"--out must name a file that ends in one of {', '.join(FORMATS)}, not {out}.")
        return {content: out}
    if out.is_file() or out.suffix.lower() in FORMATS:
        raise MegustaError(f"{content} is a folder, so --out must name one too, not {out}.")
    if out.resolve().is_relative_to(content.resolve()):
        raise MegustaError(f"--out must be outside {content}, or the results would mix with the photos.")
    if not (photos := photo_files(content)):
        raise MegustaError(f"There are no photos in {content}.")
    names = {photo: str(photo.relative_to(content)) for photo in photos}
    return {
        photo: out / (name if photo.suffix.lower() in FORMATS else f"{name}.jpg")
        for photo, name in names.items()
    }


def beside(result: Path, ending: str) -> Path:
    return result.with_name(result.stem + ending)


def prepare(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Makes the outputs' folders, and tries them."""
    counts = Counter(outputs)
    read = {_identity(path) for path in inputs if path.exists()}
    for path, count in counts.items():
        if count > 1:
            raise MegustaError(f"Two pictures would be written to {path}. Rename one of the photos.")
        if path.exists() and _identity(path) in read:
            raise MegustaError(f"{path} is an input, and would be written over. Choose another --out.")
    for folder in {path.parent for path in counts}:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def _identity(path: Path) -> tuple[int, int]:
    """The same through any link, and in any letter case where the disk ignores that."""
    status = path.stat()
    return status.st_dev, status.st_ino
