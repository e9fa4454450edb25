"""`megusta stylize`, from files to files. Keras is imported only once the input has been found sound."""

from pathlib import Path

from megusta_embeddings.decoding import PhotoError
from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_training.vision import outputs
from megusta_training.vision.pictures import paintable, save
from megusta_training.vision.settings import Study, StyleSettings


def stylize(content: Path, style: Path, out: Path, settings: StyleSettings) -> None:
    """`content` and `out` are both files, or both folders."""
    results = outputs.destinations(content, out)
    painting = paintable(style, 2 * settings.size)  # it is brought to the photo's area, and may be narrower
    endings = [outputs.STRIP] * settings.strip + [outputs.SCORES] * bool(settings.recogniser)
    extras = [outputs.beside(result, ending) for result in results.values() for ending in endings]
    outputs.prepare([*results.values(), *extras], [*results, style])
    painter = None
    for number, (source, result) in enumerate(results.items(), 1):
        try:
            photo = paintable(source, settings.size)
        except PhotoError as error:
            if not content.is_dir():
                raise
            log.warning("Skipped %s", error)
            continue
        log.info("Restyling %s%s", source, f" ({number} of {len(results)})" if content.is_dir() else "")
        from megusta_training.vision.painter import Painter

        painter = painter or Painter(painting, settings)
        painter.restyle(photo, result)
        log.info("Wrote %s", result)
    if not painter:
        raise MegustaError(f"No photo in {content} could be read.")


def study(kind: Study, pictures: list[Path], out: Path, settings: StyleSettings) -> None:
    """Of a photo and a style, the content study takes the first and the others the last."""
    source = pictures[0 if kind == "content" else -1]
    if source.is_dir():
        raise MegustaError(f"A study is of one picture, and {source} is a folder.")
    if settings.recogniser or settings.keep_colours or settings.strip:
        raise MegustaError("--recogniser, --keep-colours and --strip do not apply to a study.")
    picture = paintable(source, settings.size)
    outputs.prepare(outputs.destinations(source, out).values(), pictures)
    from megusta_training.vision.studies import studied

    save(studied(kind, picture, settings), out)
    log.info("Wrote %s", out)
