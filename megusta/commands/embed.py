"""Defines `megusta embed`, which turns photos into vectors for use elsewhere."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from megusta.commands.options import RayOption
from megusta_common.errors import MegustaError
from megusta_common.progress import log

if TYPE_CHECKING:
    from megusta_embeddings.encoder import Encoder

app = typer.Typer()


@app.command()
def embed(
    photos: Annotated[Path, typer.Argument(exists=True, help="A photo, or a folder to search for photos.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The .npz file to write: `paths` and `vectors`.")],
    encoder: Annotated[
        str | None,
        typer.Option(
            help="siglip, resnet50, inception_v3, dinov2, or autoencoder, which first learns these photos.",
            show_default="siglip",
        ),
    ] = None,
    home: Annotated[str | None, typer.Option(help="Use the encoder of this HOME's current model.")] = None,
    ray: RayOption = None,
) -> None:
    """Turn photos into vectors."""
    import numpy as np

    from megusta_embeddings.cache import embed_photos
    from megusta_embeddings.cluster import use_cluster
    from megusta_embeddings.files import photo_files
    from megusta_recommender.registry.locations import open_home
    from megusta_training.encoders import AUTOENCODER, exported
    from megusta_training.encoders.gpu_encoder import accelerated

    if encoder and home:
        raise MegustaError("Give --encoder or --home, not both.")
    paths = photo_files(photos) if photos.is_dir() else [photos]
    if not paths:
        raise MegustaError(f"There are no photos in {photos}.")
    if home:
        if (model := open_home(home).current().encoder) is None:
            raise MegustaError(
                f"The current model in {home} was trained without photos, so it has no encoder."
            )
    elif encoder == AUTOENCODER:
        model = None
    else:
        model = exported(encoder) if encoder else exported()

    # Made before the long work, so that a folder which cannot be written to is found out at once.
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch, use_cluster(ray):
        model = model or _train_autoencoder(paths, Path(scratch))
        embedded = embed_photos(paths, accelerated(model, len(paths)), cache=None)
        if not embedded.digests:
            raise MegustaError(f"No photo in {photos} could be read.")
        draft = Path(scratch) / "vectors.npz"
        readable = np.array(paths, str)[embedded.readable]
        np.savez(draft, paths=readable, vectors=embedded.vectors.astype(np.float32))
        draft.replace(out)
    log.info("Wrote the vectors of %s of %s photos to %s.", f"{len(readable):,}", f"{len(paths):,}", out)


def _train_autoencoder(paths: list[Path], scratch: Path) -> "Encoder":
    from megusta_recommender.registry.home import Home
    from megusta_training.finetuning import encoder_cache
    from megusta_training.settings import Settings

    log.info(
        "The autoencoder learns from these photos, so its vectors compare only with each other. "
        "For one that lasts, train with --encoder autoencoder, then embed with --home."
    )
    with encoder_cache.autoencoder(paths, Home(scratch), Settings()) as encoder:
        return encoder
