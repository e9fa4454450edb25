import os
import re
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from safetensors.numpy import load_file

from megusta_common.errors import MegustaError
from megusta_embeddings.decoding import decode_square
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import unit
from megusta_training.backend import to_numpy
from megusta_training.encoders import PRETRAINED, exported, network, siglip
from megusta_training.encoders.export import export
from megusta_training.encoders.quantisation import PHOTOGRAPHS
from megusta_training.encoders.text import exported_text
from megusta_training.encoders.weights import weights_folder
from photos import tiny


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


@pytest.mark.slow
def test_inceptions_weights_are_where_its_classifier_expects_them():
    """In floats, as quantising it takes half a minute. `benchmarks/sources.py` checks its export."""
    photo = files("matplotlib").joinpath("mpl-data/sample_data/grace_hopper.jpg").read_bytes()
    vector = np.array(network("inception_v3")(decode_square(photo, 299, 0)[None].astype(np.float32)))[0]
    weights = load_file(weights_folder(PRETRAINED["inception_v3"]) / "model.safetensors")
    assert (weights["fc.weight"] @ vector + weights["fc.bias"]).argmax() == 652  # ImageNet's military uniform


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["siglip", pytest.param("resnet50", marks=pytest.mark.both_backends), "dinov2"]
)
def test_the_export_stays_true_to_the_network(name, dishes):
    encoder = exported(name)
    photos = [path.read_bytes() for path in photo_files(dishes)]
    ours = np.array([encoder.embed(photo) for photo in photos])
    pictures = np.array([encoder.spec.pixels(photo) for photo in photos], np.float32)
    floats = to_numpy(network(name)(pictures))
    cosines = ours @ floats.T / np.linalg.norm(ours, axis=1)[:, None] / np.linalg.norm(floats, axis=1)
    assert ours.shape == (len(photos), encoder.width) and ours.dtype == np.float32
    assert cosines.diagonal().mean() > 0.99
    assert cosines.argmax(axis=1).tolist() == list(range(len(photos)))


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_transformer_is_exported_in_int8(picture, tmp_path, monkeypatch):
    monkeypatch.setattr(siglip, "BLOCKS", siglip.BLOCKS[:1])
    model, pixels = network("siglip"), np.asarray(picture.resize((224, 224)))
    export(lambda: model, "siglip", tmp_path, learned=True)
    floats = to_numpy(model(pixels[None].astype(np.float32)))[0]
    assert unit(Encoder(tmp_path).embed_picture(pixels)) @ unit(floats) > 0.99
    assert (tmp_path / "encoder.bin").stat().st_size < 1.3 * model.count_params()


@pytest.mark.slow
@pytest.mark.both_backends
def test_a_cnn_is_exported_with_no_step_between_its_convolutions_that_could_be_folded(tmp_path):
    export(tiny.network, "autoencoder", tmp_path, learned=True)
    kinds = re.findall(r'<layer .* type="(\w+)"', (tmp_path / "encoder.xml").read_text())
    between = kinds[kinds.index("Convolution") : kinds.index("ReduceMean")]
    assert between.count("Convolution") == 3 and not {"Transpose", "Multiply"} & set(between)


@pytest.mark.slow
def test_siglips_photos_lie_nearest_their_captions(encoder):
    photos = [files(package).joinpath(path).read_bytes() for package, path in PHOTOGRAPHS]
    captions = ["a chinese pagoda by a lake", "an orange dahlia", "an old woman in a naval uniform"]
    cosines = (
        unit(np.array(list(map(encoder.embed, photos))))
        @ exported_text(encoder.spec.text_space).embed(captions).T
    )
    assert (cosines > 0.08).tolist() == np.eye(3, dtype=bool).tolist()


@pytest.mark.slow
def test_fine_tuning_leaves_the_space_of_the_text_tower(tmp_path):
    export(tiny.network, "siglip", tmp_path, learned=True)
    tuned = Encoder(tmp_path)
    assert tuned.spec.text_space is None and not tuned.are_documents(np.eye(tuned.width)).any()


@pytest.mark.slow
def test_a_processor_with_only_avx2_gives_the_same_vector(encoder, dishes):
    """Where there is no VNNI, sums of eight-bit products can saturate."""
    code = """if True:
        import sys, pathlib, megusta_embeddings.encoder as module
        print(*module.Encoder(pathlib.Path(sys.argv[1])).embed(pathlib.Path(sys.argv[2]).read_bytes()))
    """
    photo = photo_files(dishes)[0]
    theirs = python(code, encoder.folder, photo, ONEDNN_MAX_CPU_ISA="AVX2").stdout.split()
    assert unit(np.array(theirs, float)) @ unit(encoder.embed(photo.read_bytes())) > 0.995


@pytest.mark.slow
def test_a_copy_is_the_same_encoder(encoder, dishes, tmp_path):
    encoder.copy_to(tmp_path / "first")
    Encoder(tmp_path / "first").copy_to(tmp_path / "second")
    copy, photo = Encoder(tmp_path / "second"), photo_files(dishes)[0].read_bytes()
    assert copy.key == encoder.key
    assert np.array_equal(copy.embed(photo), encoder.embed(photo))


@pytest.mark.slow
def test_a_new_process_is_light_silent_and_may_start_with_many_threads(encoder, dishes, tmp_path):
    code = """if True:
        import sys, pathlib, concurrent.futures
        import megusta_embeddings.cache, megusta_embeddings.index, megusta_embeddings.encoder as module
        encoder = module.Encoder(pathlib.Path(sys.argv[1]))
        assert not {"PIL", "openvino", "faiss"} & set(sys.modules)
        photos = [pathlib.Path(sys.argv[2]).read_bytes()] * 8
        vectors = concurrent.futures.ThreadPoolExecutor(8).map(encoder.embed, photos)
        assert len({vector.tobytes() for vector in vectors}) == 1
        import openvino_telemetry
        assert not openvino_telemetry.Telemetry().consent
    """
    done = python(
        code, encoder.folder, photo_files(dishes)[0], HOME=str(tmp_path), OPENVINO_TELEMETRY_OPTOUT=""
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_an_export_is_used_again_without_keras(encoder):
    code = "import sys, megusta_training.encoders as e; print(e.exported().key, 'keras' in sys.modules)"
    assert python(code).stdout.split() == [encoder.key, "False"]


def test_an_unknown_encoder_lists_the_known():
    with pytest.raises(MegustaError, match=r"'resnet51'.*resnet50"):
        exported("resnet51")


def test_without_a_network_it_says_how_to_supply_the_weights(tmp_path):
    empty = {name: str(tmp_path) for name in ("XDG_CACHE_HOME", "HF_HUB_CACHE")}
    code = "import megusta_training.encoders as e; e.exported()"
    assert "MEGUSTA_WEIGHTS=FOLDER" in python(code, HF_HUB_OFFLINE="1", MEGUSTA_WEIGHTS="", **empty).stderr
    assert (
        f"{tmp_path}/google/siglip-base-patch16-224 must hold"
        in python(code, MEGUSTA_WEIGHTS=str(tmp_path), **empty).stderr
    )
