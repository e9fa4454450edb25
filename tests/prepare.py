"""Does what the tests would otherwise wait for, while `make test` lints and installs."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor


def compile_kernels():
    gc.disable()
    sys.modules["scipy"] = None  # they must compile without it, as they do in the serving image

    import megusta_service.server  # noqa: F401 (it imports every kernel)
    from megusta_recommender.core.kernels import compile_all

    compile_all()


def fetch_encoders():
    """A failure is left to the tests that need the weights."""
    gc.set_threshold(100_000)

    from megusta_training.encoders import exported
    from megusta_training.encoders.weights import REVISIONS, weights_folder

    with ThreadPoolExecutor() as jobs:
        jobs.submit(exported, "resnet50")  # every worker's first training needs it
        for repository in REVISIONS:
            jobs.submit(weights_folder, repository, ["model.safetensors"])


{"kernels": compile_kernels, "encoders": fetch_encoders}[sys.argv[1]]()
