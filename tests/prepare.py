"""Does what the tests would otherwise wait for, while `make test` lints and installs."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

gc.disable()
sys.modules["scipy"] = None  # the kernels must compile without it, as they do in the serving image

import megusta_service.server  # noqa: E402, F401 (it imports every kernel)
from megusta_recommender.core.kernels import compile_all  # noqa: E402
from megusta_training.encoders.weights import REVISIONS, weights_folder  # noqa: E402

with ThreadPoolExecutor() as downloads:
    for repository in REVISIONS:  # a failure is left to the tests that need the weights
        downloads.submit(weights_folder, repository, ["model.safetensors"])
    compile_all()
