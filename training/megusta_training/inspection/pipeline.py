"""Runs `megusta inspect`, from a version or a folder to one page. Keras is imported only to draw channels."""

from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from megusta_common.errors import MegustaError
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.registry.home import Home
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.inspection import occlusion
from megusta_training.inspection.report import write_page
from megusta_training.inspection.settings import InspectSettings
from megusta_training.pixels.pictures import open_picture, prepare_outputs


@dataclass(frozen=True)
class HeatMapRequest:
    """Asks which parts of a photo raise one user's score."""

    user_id: str
    photo: Path
    restaurant_id: str | None


def inspect_version(
    home: Home, name: str | None, request: HeatMapRequest | None, out: Path, settings: InspectSettings
) -> str:
    """Writes the page on a version's encoder, by default the current one's, and returns its headline."""
    version = home.version(name) if name else home.current()
    if not version.encoder:
        raise MegustaError(f"Version {version.name} was trained without photos, so it has no encoder.")
    if not request and not settings.draws:
        raise MegustaError("With `--sample 0` there is nothing to show, unless you give --user and --photo.")
    _check_output(out, [request.photo] if request else [], home.path / "versions")
    heat_map, findings = None, None
    if request:
        photo = open_picture(request.photo, occlusion.SIDE)
        with closing(Recommender(ModelCache(home))) as recommender:
            heat_map = occlusion.heat_map(
                recommender, version.name, request.user_id, request.restaurant_id, photo
            )
    if settings.draws:
        from megusta_training.inspection.comparison import MOST_PHOTOS, NetworkPair, compare_channels

        home.photos.migrate()
        # A photo that was deleted since the training has lost its thumbnail. Digests sort at random.
        digests = sorted({digest.decode() for digest in version.photo_table.columns.digest})
        photos = list(islice(filter(None, map(home.photos.thumbnail, digests)), MOST_PHOTOS))
        findings = compare_channels(NetworkPair.of_encoder(version.encoder, photos), settings)
    return write_page(out, f"version {version.name}", findings, heat_map)


def inspect_folder(
    folder: Path, encoder: str, tuning: FinetuningSettings, out: Path, settings: InspectSettings
) -> str:
    """Fine-tunes an encoder on labelled photos, writes the page on what changed, and returns its headline."""
    if not settings.draws:
        raise MegustaError("With `--sample 0` there is nothing to show.")
    _check_output(out, [], folder)
    from megusta_training.inspection.comparison import NetworkPair, compare_channels

    pair = NetworkPair.of_folder(folder, encoder, tuning, settings)
    return write_page(out, str(folder), compare_channels(pair, settings))


def _check_output(out: Path, inputs: list[Path], protected: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm"):
        raise MegustaError(f"--out must name a file that ends in .html, not {out}.")
    if out.resolve().is_relative_to(protected.resolve()):
        raise MegustaError(f"--out must be outside {protected}.")
    prepare_outputs([out], inputs)
