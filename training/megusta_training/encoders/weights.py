"""Finds pretrained weights, on the Hugging Face hub or in a local folder."""

import os
from pathlib import Path

from megusta_common.errors import MegustaError

FILES = ("config.json", "model.safetensors")


def weights_folder(repository: str) -> Path:
    """Returns a folder with the repository's `FILES`: under $MEGUSTA_WEIGHTS if set, or else a download."""
    needed = " and ".join(FILES)
    if root := os.environ.get("MEGUSTA_WEIGHTS"):
        folder = Path(root).absolute() / repository
        if not all((folder / name).is_file() for name in FILES):
            raise MegustaError(f"MEGUSTA_WEIGHTS is set, so {folder} must hold {needed}.")
        return folder

    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        downloads = [hf_hub_download(repository, name) for name in FILES]
    except Exception as error:  # the hub's own, its HTTP client's and the system's
        raise MegustaError(
            f"Could not download the weights of {repository} ({type(error).__name__}). Without a network, "
            f"copy {needed} from https://huggingface.co/{repository} into FOLDER/{repository}/ "
            "and set MEGUSTA_WEIGHTS=FOLDER."
        ) from error
    return Path(downloads[0]).parent
