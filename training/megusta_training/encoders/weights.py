"""Fetches pretrained weights from the Hugging Face hub, each at a pinned revision."""

import os
from collections.abc import Sequence
from pathlib import Path

from megusta_common.errors import MegustaError

# A repository's main branch may change, and the vectors would change with it.
REVISIONS = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/inception_v3.tv_in1k": "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
WEIGHT_FILES = ("config.json", "model.safetensors")


def weights_folder(repository: str, files: Sequence[str] = WEIGHT_FILES) -> Path:
    """Returns a folder with these files of a repository: under $MEGUSTA_WEIGHTS if set, or a download."""
    needed, revision = " and ".join(files), REVISIONS[repository]
    if root := os.environ.get("MEGUSTA_WEIGHTS"):
        folder = Path(root).absolute() / repository
        if not all((folder / name).is_file() for name in files):
            raise MegustaError(f"MEGUSTA_WEIGHTS is set, so {folder} must hold {needed}.")
        return folder

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        downloads = [hf_hub_download(repository, name, revision=revision) for name in files]
    except Exception as error:  # the hub's own, its HTTP client's and the system's
        raise MegustaError(
            f"Could not download the weights of {repository} ({type(error).__name__}). Without a network, "
            f"copy {needed} from https://huggingface.co/{repository}/tree/{revision} "
            f"into FOLDER/{repository}/ and set MEGUSTA_WEIGHTS=FOLDER."
        ) from error
    return Path(downloads[0]).parent
