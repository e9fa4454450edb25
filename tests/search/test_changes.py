"""Search by words as restaurants come and go, as users are erased, and from one version to the next."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import megusta
from megusta_embeddings.text_encoder import TextEncoder
from megusta_recommender.data.dataset import Restaurant, ReviewTexts
from megusta_recommender.data.reader import read_data
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import write_version
from megusta_recommender.schemas.replies import Match
from megusta_training.search_indexing import write_search
from megusta_training.settings import SearchSettings
from tests.recommender.conftest import files_with
from tests.search.conftest import dish, ids


@pytest.fixture
def publish(home, town_data):
    """Publishes DATA and the store without photos, as a training would, but with the current model."""

    def publish(change=lambda dataset: dataset, **settings):
        opened = Home(home)
        dataset, overlay = with_live_changes(change(read_data(town_data)[0]), opened)
        with opened.new_version() as folder:
            write_version(folder, dataset, opened.current().model, overlay.change, {})
            write_search(folder, dataset, opened, SearchSettings(**settings))
        opened.promote(folder.name)
        return opened.folder(folder.name)

    return publish


def sentences(reply):
    return [match.text for item in reply.items for match in item.matches if match.field == "review"]


def test_new_restaurants_edits_and_uploads_are_found_at_once(writer):
    assert "nova" not in ids(writer.search("gelato"))
    writer.put_restaurant("nova", name="Heladería Kalaharix", categories=["Ice Cream"])
    assert ids(writer.search("kalahari"))[0] == ids(writer.search("gelato"))[0] == "nova"

    writer.patch_restaurant("r3", name="Okavango")
    writer.patch_restaurant("gijon", name="Llagar")
    assert ids(writer.search("okavango"))[0] == ids(writer.search("wombatfish"))[0] == "r3"
    assert "gijon" not in ids(writer.search("muñiz"))

    writer.put_restaurant("bare")
    photo_ids = {
        cuisine: writer.add_photo("bare", dish(cuisine, 1)).photo_id for cuisine in ("Pizza", "Burgers")
    }
    for cuisine, photo_id in photo_ids.items():
        (item,) = writer.search(cuisine, among=["bare"]).items
        assert (item.photo_id, item.matches) == (photo_id, [Match("photo")])
    writer.delete_photo("bare", photo_ids["Pizza"])
    writer.delete_restaurant("nova")
    assert writer.search("pizza", among=["bare"]).items == [] and "nova" not in ids(
        writer.search("kalaharix")
    )


def test_deleted_text_is_not_found_and_leaves_the_disk(writer, home):
    def found(words):
        return " ".join(sentences(writer.search(words)))

    assert "wombatfish" in found("wombatfish") and "rooftop" in found("terrace with a view")
    writer.delete_review("author-bo", "r3")
    assert "wombatfish" not in found("wombatfish stew") and "sorbet" in found("quokkaberry sorbet")
    assert files_with(home, "wombatfish")
    Home(home).prune()
    assert not files_with(home, "wombatfish")

    for user_id in "author-ana", "author-bo":
        writer.erase_user(user_id)
    for _ in "hidden", "rewritten":
        assert found("quokkaberry sorbet") == "The quokkaberry tart was stale."
        assert "rooftop" not in found("terrace with a view") and "Calm" in found("un sitio tranquilo")
        Home(home).prune()
    assert not files_with(home / "versions" / "v1" / "search" / "index", "rooftop")


def test_the_next_version_links_the_encoder_and_embeds_only_new_text(writer, home, publish, monkeypatch):
    writer.feedback(
        events=[{"user_id": "di", "restaurant_id": "r9", "rating": 5, "text": "Dogs are welcome."}]
    )
    writer.erase_user("author-bo")
    embedded, embed = [], TextEncoder.embed
    monkeypatch.setattr(
        TextEncoder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts)
    )
    second = publish()
    assert embedded == ["Dogs are welcome."] and not files_with(second, "wombatfish")
    weights = Path("search/encoders/sentences/encoder.bin")
    assert (second / weights).samefile(home / "versions" / "v1" / weights)
    assert ids(writer.search("se admiten perros"))[0] == "r9"


@pytest.mark.parametrize("reason", ["the setting", "no weights"])
def test_without_an_encoder_words_still_match(writer, publish, monkeypatch, tmp_path, reason):
    if reason == "no weights":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("MEGUSTA_WEIGHTS", str(tmp_path))
    assert not (publish(meaning=reason == "no weights") / "search" / "encoders").exists()
    assert [ids(writer.search(words)) for words in ("sidreira", "wombatfish", "terrace")] == [
        ["gijon"],
        ["r3"],
        [],
    ]


def test_a_limit_on_sentences_gives_each_restaurant_its_turn(writer, publish):
    publish(indexed_sentences=4, embedded_sentences=0)
    assert [len(sentences(writer.search(words))) for words in ("rooftop", "quokkaberry")] == [1, 1]
    assert len(sentences(writer.search("wombatfish")) + sentences(writer.search("couples"))) == 1
    assert not sentences(writer.search("terrace with a view"))


def test_ids_alone_cost_nothing(writer, publish):
    def only_ids(dataset):
        restaurants = [Restaurant(each.restaurant_id) for each in dataset.restaurants]
        return replace(dataset, restaurants=restaurants, texts=ReviewTexts())

    assert not (publish(only_ids) / "search").exists()
    assert writer.search("pizza").items == []
    writer.put_restaurant("nova", name="Pizza Nova")
    assert ids(writer.search("pizza")) == ["nova"]


def test_the_first_releases_home_is_searched_by_its_restaurants_words(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored" / "0.1.0.tar.xz", tmp_path)
    with closing(megusta.load(tmp_path / "home")) as recommender:
        assert ids(recommender.search("renamed before trainign"))[0] == "r3"
        assert ids(recommender.search("renamed after"))[0] == "r8"
