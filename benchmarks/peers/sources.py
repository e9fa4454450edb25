"""Embeds pictures in the weights' own framework: sources.py REPOSITORY REVISION PICTURES.npy VECTORS.npy.

The pictures are already of the right size. Scaling them is left to what the repository prescribes.
"""

import sys

import numpy as np
import torch


def by_timm(repository: str, revision: str, pictures: np.ndarray) -> torch.Tensor:
    import timm

    model = timm.create_model(f"hf-hub:{repository}@{revision}", pretrained=True, num_classes=0).eval()
    prescribed = timm.data.resolve_model_data_config(model)
    assert prescribed["input_size"][1:] == pictures.shape[1:3]
    scaled = (pictures / 255 - prescribed["mean"]) / prescribed["std"]
    return model(torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2))


def by_transformers(repository: str, revision: str, pictures: np.ndarray) -> torch.Tensor:
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(repository, revision=revision)
    inputs = processor(list(pictures), do_resize=False, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(repository, revision=revision).eval()
    return getattr(model, "vision_model", model)(**inputs).pooler_output


if __name__ == "__main__":
    repository, revision, pictures, vectors = sys.argv[1:]
    with torch.no_grad():
        embed = by_timm if repository.startswith("timm/") else by_transformers
        np.save(vectors, embed(repository, revision, np.load(pictures)).numpy())
