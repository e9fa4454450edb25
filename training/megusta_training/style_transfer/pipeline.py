"""Runs `megusta stylize`, from files to files. Keras is imported only once the input has been checked."""

from pathlib import Path

from PIL import Image

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_embeddings.decoding import PhotoError
from megusta_embeddings.files import photo_files
from megusta_training.pixels.pictures import FORMATS, beside, open_picture, prepare_outputs, save
from megusta_training.style_transfer.settings import SCORES, SMALLEST_SIDE, STRIP, Study, StyleSettings


def stylize(content: Path, style: Path, out: Path, settings: StyleSettings) -> None:
    """Gives each photo the style of the picture `style`.

    `content` and `out` are both files, or both folders.
    """
    results = destinations(content, out)
    painting = open_input(style, 2 * settings.size)  # it is brought to the photo's area, and may be narrower
    endings = [STRIP] * settings.strip + [SCORES] * bool(settings.recogniser)
    extras = [beside(result, ending) for result in results.values() for ending in endings]
    prepare_outputs([*results.values(), *extras], [*results, style])
    stylizer = None
    for number, (source, result) in enumerate(results.items(), 1):
        try:
            photo = open_input(source, settings.size)
        except PhotoError as error:
            if not content.is_dir():
                raise
            log.warning("Skipped %s", error)
            continue
        log.info("Restyling %s%s", source, f" ({number} of {len(results)})" if content.is_dir() else "")
        from megusta_training.style_transfer.stylizer import Stylizer

        stylizer = stylizer or Stylizer(painting, settings)
        stylizer.restyle(photo, result)
        log.info("Wrote %s", result)
    if not stylizer:
        raise MegustaError(f"No photo in {content} could be read.")


def study(kind: Study, pictures: list[Path], out: Path, settings: StyleSettings) -> None:
    """Reconstructs a picture's content, style or texture from noise, and writes the result to `out`.

    `pictures` is a photo and a style. The content study takes the first, and the others the last.
    """
    source = pictures[0 if kind == "content" else -1]
    if source.is_dir():
        raise MegustaError(f"A study is of one picture, and {source} is a folder.")
    if settings.recogniser or settings.keep_colours or settings.strip:
        raise MegustaError("--recogniser, --keep-colours and --strip do not apply to a study.")
    picture = open_input(source, settings.size)
    prepare_outputs(destinations(source, out).values(), pictures)
    from megusta_training.style_transfer.transfer import run_study

    save(run_study(kind, picture, settings), out)
    log.info("Wrote %s", out)


def destinations(content: Path, out: Path) -> dict[Path, Path]:
    """Maps each photo to its result's path.

    A folder keeps its layout under `out`, and a photo in a format that cannot be written becomes a JPEG.
    """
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


def open_input(path: Path, longest_side: int) -> Image.Image:
    """Reads a photo or a style, and refuses one that is too narrow for VGG."""
    picture = open_picture(path, longest_side)
    if min(picture.size) < SMALLEST_SIDE:
        raise PhotoError(
            f"{path}: it comes to {picture.width} × {picture.height} pixels, "
            f"and each side needs {SMALLEST_SIDE} at least"
        )
    return picture
