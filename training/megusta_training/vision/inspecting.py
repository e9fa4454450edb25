"""`megusta inspect`: from a version or a folder to one HTML page. Keras is imported only to draw channels."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from megusta_embeddings.errors import MegustaError
from megusta_recommender.home import Home
from megusta_recommender.recommender import Recommender
from megusta_recommender.serving.shelf import Shelf
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.vision import heat, outputs
from megusta_training.vision.findings import write_page
from megusta_training.vision.pictures import opened
from megusta_training.vision.settings import InspectSettings


@dataclass(frozen=True)
class Question:
    """What in this photo raises this user's score?"""

    user_id: str
    photo: Path
    restaurant_id: str | None


def inspect_version(
    home: Home, name: str | None, question: Question | None, out: Path, settings: InspectSettings
) -> str:
    """Returns the page's headline."""
    version = home.version(name) if name else home.current()
    if not version.encoder:
        raise MegustaError(f"Version {version.name} was trained without photos, so it has no encoder.")
    if not question and not settings.draws:
        raise MegustaError("With `--sample 0` there is nothing to show, unless you give --user and --photo.")
    _prepare(out, [question.photo] if question else [], home.path / "versions")
    found, findings = None, None
    if question:
        photo = opened(question.photo, heat.SIDE)
        with closing(Recommender(Shelf(home))) as recommender:
            found = heat.heat_map(recommender, version.name, question.user_id, question.restaurant_id, photo)
    if settings.draws:
        from megusta_training.vision.comparing import compared
        from megusta_training.vision.subject import Subject

        # A photo that was deleted since the training has lost its thumbnail.
        digests = sorted({digest.decode() for digest in version.gallery.columns.digest})
        photos = [path for path in map(home.photos.thumbnail, digests) if path.exists()]
        findings = compared(Subject.of_encoder(version.encoder, photos), settings)
    return write_page(out, f"version {version.name}", findings, found)


def inspect_folder(
    folder: Path, encoder: str, tuning: FinetuningSettings, out: Path, settings: InspectSettings
) -> str:
    if not settings.draws:
        raise MegustaError("With `--sample 0` there is nothing to show.")
    _prepare(out, [], folder)
    from megusta_training.vision.comparing import compared
    from megusta_training.vision.subject import Subject

    subject = Subject.of_folder(folder, encoder, tuning, settings)
    return write_page(out, str(folder), compared(subject, settings))


def _prepare(out: Path, inputs: list[Path], closed: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise MegustaError(f"--out must name a file that ends in .html, not {out}.")
    if out.resolve().is_relative_to(closed.resolve()):
        raise MegustaError(f"--out must be outside {closed}.")
    outputs.prepare([out], inputs)
