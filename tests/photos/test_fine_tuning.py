import base64
import shutil
from dataclasses import replace

import numpy as np
import pytest

import megusta
from megusta_common.errors import MegustaError
from megusta_embeddings.cache import vector_packs
from megusta_embeddings.files import photo_files
from megusta_recommender.core.arrays import unit
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.backend import keras, to_numpy
from megusta_training.dataset import out_of_fold
from megusta_training.dataset.splits import Split
from megusta_training.encoders import exported
from megusta_training.encoders.learned import TrainingLog, is_learned, load_network
from megusta_training.finetuning import end_to_end
from megusta_training.finetuning.backbone import Backbone
from megusta_training.finetuning.classifier import fine_tune_on_folder
from megusta_training.finetuning.dataset import FinetuningData
from megusta_training.finetuning.end_to_end import JointModel, TrainingPairs
from megusta_training.finetuning.settings import FinetuningSettings
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.settings import Settings
from photos import tiny

TUNED = {"encoder": "resnet50", "fine_tune": True, "augment": "minority", "tuning": tiny.TUNING, **tiny.QUICK}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_cnn")]


@pytest.fixture(scope="module")
def tuned(tiny_cnn, colours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    megusta.train(colours, folder, **TUNED)
    return Home(folder)


@pytest.fixture(scope="module")
def frozen(tuned, colours):
    return EmbeddedData.with_encoder(
        exported("resnet50"), read_data(colours)[0], tuned, Settings.read(None, **TUNED)
    ).training_set


@pytest.mark.both_backends
def test_the_version_serves_what_was_learned(tuned, colours):
    encoder = tuned.current().encoder
    losses = TrainingLog.read(encoder.folder).losses
    assert is_learned(encoder) and min(losses) < 0.7 * losses[0] and encoder.key != exported("resnet50").key
    photos = [path.read_bytes() for path in photo_files(colours / "photos")[:20]]
    pictures = np.array([encoder.spec.pixels(photo) for photo in photos], np.float32)
    served = unit(np.array([encoder.embed(photo) for photo in photos]))
    before, after = (
        np.abs(served - unit(to_numpy(each(pictures)))).mean()
        for each in (tiny.network(), load_network(encoder))
    )
    assert after < before / 2

    by_redness = sorted(range(20), key=lambda row: pictures[row, ..., 0].mean())
    recommender = megusta.load(tuned.path)
    least, most = (
        recommender.scores(user_id="u1", restaurant_ids=["r1"], photo=base64.b64encode(photos[row]).decode())
        .items[0]
        .score
        for row in (by_redness[0], by_redness[-1])
    )
    assert least < most


@pytest.mark.both_backends
def test_only_the_last_blocks_kernels_change(tuned):
    before, after = tiny.network(), load_network(tuned.current().encoder)
    changed = [
        (type(new).__name__, not all(map(np.array_equal, old.get_weights(), new.get_weights())))
        for old, new in zip(before.layers, after.layers, strict=True)
        if new.weights
    ]
    assert changed == [
        each for tunes in (False, True, True) for each in (("Conv2D", tunes), ("BatchNormalization", False))
    ]


def test_it_is_not_done_again_for_the_same_data_and_examples_never_see_it(
    tuned, frozen, tmp_path, monkeypatch
):
    home = Home(shutil.copytree(tuned.path, tmp_path / "home"))
    monkeypatch.setattr(end_to_end, "fine_tune", lambda *_: pytest.fail("it fine-tuned again"))
    again = EmbeddedData.of(frozen.dataset, home, frozen.settings)
    assert again.encoder.key == home.current().encoder.key
    assert not np.allclose(again.training_set.photo_features, frozen.photo_features, atol=0.01)

    def stop_at(training_set, split):
        raise InterruptedError(training_set)

    monkeypatch.setattr(out_of_fold, "training_examples", stop_at)
    with pytest.raises(InterruptedError) as stopped:
        out_of_fold.fit_signals(again.training_set, Split.of(frozen))
    assert np.array_equal(stopped.value.args[0].photo_features, frozen.photo_features)


def test_other_data_or_settings_get_a_folder_of_their_own_and_none_piles_up(
    tuned, frozen, tmp_path, monkeypatch
):
    home, checkpoints = Home(shutil.copytree(tuned.path, tmp_path / "home")), []

    def learns_nothing(training_set, train, data, folder, checkpoint):
        checkpoints.append(checkpoint)
        return [0.5, 0.6]

    monkeypatch.setattr(end_to_end, "fine_tune", learns_nothing)
    dataset, reviews = frozen.dataset, frozen.dataset.reviews
    rerated = replace(dataset, reviews=replace(reviews, rating=reviews.rating[::-1].copy()))
    for each, seed in ((rerated, 0), *((dataset, seed) for seed in range(1, 5))):
        encoder = EmbeddedData.of(
            each, home, Settings.read(None, **TUNED | {"seed": seed, "augment": "none"})
        ).encoder
        assert encoder.key == exported("resnet50").key and not is_learned(encoder)
    assert len(set(checkpoints)) == 5 and len(list(home.path.glob("learning/*"))) == 3

    (home.vector_cache / "resnet50-learned-0" / "ab").mkdir(parents=True)
    home.prune()
    assert not list(home.path.glob("learning/*"))
    assert {each.name for each in home.vector_cache.iterdir()} == {
        exported("resnet50").key,
        home.current().encoder.key,
    }


def test_erasure_takes_the_learned_vectors_too(tuned, tmp_path):
    home = Home(shutil.copytree(tuned.path, tmp_path / "home"))
    megusta.load(home.path).erase_user("u0")
    assert [len(list(pack.digests())) for pack in vector_packs(home.vector_cache)] == [152, 152]


def test_no_held_out_label_reaches_the_cnn(frozen):
    train, reviews = Split.of(frozen).held_out.train, frozen.dataset.reviews
    flipped = replace(reviews, rating=np.where(train, reviews.rating, 7 - reviews.rating))
    inputs = []
    for training_set in (frozen, replace(frozen, dataset=replace(frozen.dataset, reviews=flipped))):
        data = FinetuningData.of(training_set, train)
        pairs = TrainingPairs.of(training_set, train, data, training_set.photo_features[data.photo])
        inputs.append([*vars(data).values(), *vars(pairs.examples).values(), pairs.directions])
    assert all(map(np.array_equal, *inputs)) and train[data.review].all() and not train.all()
    copied = data.review[data.is_copy[data.picture]]
    assert len(copied) and (reviews.rating[copied] == 2).all()
    assert not np.isin(data.photo[data.is_copy], data.photo[data.is_validation]).any()


def test_a_restaurants_photo_stands_in_and_each_rating_counts_once(frozen):
    photos = frozen.dataset.photos
    of_restaurants = replace(photos[np.arange(0, 160, 4)], user=np.full(40, -1))
    dataset = replace(frozen.dataset, photos=of_restaurants)
    training_set = replace(frozen, dataset=dataset, photo_features=frozen.photo_features[::4])
    data = FinetuningData.of(training_set, np.ones(160, bool))
    restaurant = of_restaurants.restaurant[data.photo]
    assert sorted(data.review) == list(range(160))
    assert np.array_equal(restaurant[data.picture], training_set.dataset.reviews.restaurant[data.review])
    assert data.is_validation.any()
    assert not set(restaurant[data.is_validation]) & set(restaurant[~data.is_validation])
    slots, weights = data.slots()
    assert (data.picture[slots] == np.arange(len(slots))[:, None]).all()
    assert np.ptp(np.bincount(slots.ravel(), weights.ravel())) < 1e-5
    assert FinetuningData.of(training_set, np.arange(160) < 5) is None


@pytest.mark.both_backends
def test_the_joint_model_is_the_network_on_the_photo_features_that_serve(frozen):
    """Pairs made for one set of photo features, then moved to another, equal pairs made for that other."""
    train = np.ones(160, bool)
    data, rng = FinetuningData.of(frozen, train), np.random.default_rng(0)
    vectors = rng.random((2, len(data.photo), 8), np.float32)
    then, now = (TrainingPairs.of(frozen, train, data, frozen.photo_projection(each)) for each in vectors)
    signals, photo = (
        keras.Input(getattr(now.examples, name).shape[1:], name=name) for name in ("signals", "photo")
    )
    logit = keras.layers.Dense(1)(keras.layers.Concatenate()([signals, photo]))[:, 0]
    network = keras.Model({"signals": signals, "photo": photo}, logit)
    inputs = {"signals": then.examples.signals, "photo": then.examples.photo, "directions": then.directions}
    inputs = {name: each[:, None] for name, each in inputs.items()}
    joint = JointModel(keras.layers.Identity(), frozen.photo_projection, network)
    ours = joint(inputs | {"activations": vectors[1], "photo_features": frozen.photo_projection(vectors[0])})
    expected = network({"signals": now.examples.signals, "photo": now.examples.photo})
    assert np.allclose(to_numpy(ours), to_numpy(expected), atol=5e-3)


def test_the_faster_gradients_are_the_true_ones():
    import tensorflow as tf

    pictures, gradients = np.random.default_rng(0).random((2, 16, 16, 3), np.float32) * 255, []
    for network in (tiny.network(), Backbone.of("resnet50", 2).network):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(network(pictures) ** 2)
        kernels = [each.kernel for each in network.layers if isinstance(each, keras.layers.Conv2D)][1:]
        gradients.append(np.array(tape.gradient(total, kernels)))
    assert np.abs(gradients[0]).max() > 0.01 and np.allclose(*gradients, atol=1e-3)


@pytest.mark.both_backends
def test_a_folder_of_classes(colours, tmp_path):
    for number, path in enumerate(photo_files(colours / "photos")[:60]):
        colour = exported("resnet50").spec.pixels(path.read_bytes()).mean(axis=(0, 1))
        folder = tmp_path / ("red" if colour[0] > colour[2] else "blue")
        folder.mkdir(exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
    classifier = fine_tune_on_folder(tmp_path, "resnet50", FinetuningSettings(**tiny.TUNING))
    pure = np.zeros((2, 16, 16, 3), np.float32) + np.array([[60, 100, 200], [200, 100, 60]])[:, None, None]
    assert classifier.classes == ["blue", "red"]
    assert to_numpy(classifier.model(pure)).argmax(axis=1).tolist() == [0, 1]
    with pytest.raises(MegustaError, match="two subfolders"):
        fine_tune_on_folder(tmp_path / "red", "resnet50", FinetuningSettings())


def test_the_autoencoder_is_not_fine_tuned():
    with pytest.raises(MegustaError, match="pretrained encoder"):
        Settings.read(None, encoder="autoencoder", fine_tune=True)
