"""What a search by words finds, and in which order."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from megusta_common.errors import InvalidRequest
from megusta_recommender.schemas.replies import Match
from tests.search.conftest import dish, ids


@pytest.fixture(scope="module")
def restaurants(town_data):
    return pd.read_csv(town_data / "restaurants.csv", index_col="restaurant_id")


def serving(restaurants, category):
    return set(restaurants.index[restaurants.categories.str.contains(category, na=False)])


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("Sidrería Muñiz", "gijon"),
        ("SIDRERIA MUNIZ", "gijon"),
        ("sidreira", "gijon"),
        ("sidreria mu", "gijon"),
        ("sidr", "gijon"),
        ("innout", "innout"),
        ("in n o", "innout"),
        ("익스프레스", "seoul"),
        ("chezfonfin", "marseille"),
    ],
)
def test_a_name_is_found_however_it_is_typed(reader, words, found):
    first = reader.search(words).items[0]
    assert first.restaurant_id == found and first.name in [match.text for match in first.matches]


@settings(max_examples=25)
@given(st.data())
def test_any_one_typo_leaves_a_name_first(reader, restaurants, data):
    name = data.draw(st.sampled_from(sorted(restaurants.name[:40])))
    at = data.draw(st.integers(0, len(name) - 2))
    typed = name[:at] + data.draw(st.sampled_from(["", "x", "x" + name[at]])) + name[at + 1 :]
    assert reader.search(typed, user_id="u1").items[0].name == name


@pytest.mark.parametrize(
    ("words", "category"),
    [
        ("pizza", "Pizza"),
        ("a burger", "Burgers"),
        ("sashimi and nigiri", "Sushi"),
        ("hamburguesas", "Burgers"),
        ("寿司", "Sushi"),
    ],
)
def test_a_dish_finds_those_that_serve_it(reader, restaurants, words, category):
    wanted = serving(restaurants, category)
    assert set(ids(reader.search(words, limit=len(wanted)))) == wanted


@pytest.mark.parametrize(
    ("words", "found", "match"),
    [
        ("bouillabaisse", "marseille", Match("description", "Famous for bouillabaisse!", ["bouillabaisse"])),
        ("Wombatfish", "r3", Match("review", "They serve a wombatfish stew.", ["wombatfish"])),
        ("terrace with a view", "r1", Match("review", "A lovely rooftop patio overlooking the ocean.")),
        ("un sitio tranquilo", "r3", Match("review", "Calm, quiet and romantic: ideal for couples.")),
    ],
)
def test_an_item_gives_the_sentence_that_matched(reader, words, found, match):
    first = reader.search(q=words).items[0]
    assert (first.restaurant_id, first.matches[0]) == (found, match)


def test_a_restaurant_with_only_a_photo_is_found(reader):
    (item,) = (item for item in reader.search("pizza", limit=20).items if item.restaurant_id == "unnamed")
    assert (item.matches, item.photo_id) == ([Match("photo")], "only.jpg")
    assert "unnamed" not in ids(reader.search("sushi", limit=50))
    assert ids(reader.search(dish("Pizza")))[0] == "unnamed"


@pytest.mark.parametrize(
    "words",
    ["asdfghjkl", "xzqv wkjh", "flurbnax glorp", "the and of", "?!", " ", "31415", "*", '" OR ""="', "\0"],
)
def test_nonsense_finds_nothing(reader, words):
    assert reader.search(words).items == []


def test_filters_hold_and_a_closed_restaurant_is_not_found(reader, restaurants):
    pizza = serving(restaurants, "Pizza")
    price = int(restaurants.price[min(pizza)])
    cheap = {each for each in pizza if restaurants.price[each] == price}
    assert cheap < pizza and set(ids(reader.search("pizza", price=price, limit=len(cheap)))) == cheap
    assert pizza.isdisjoint(ids(reader.search("pizza", exclude=sorted(pizza))))
    assert reader.search("pizza", city="Nowhere").items == []
    assert "shut" not in ids(reader.search("Zanzibar Nights"))


def test_who_asks_changes_the_order_and_not_what_matches(reader, restaurants):
    wanted, orders = serving(restaurants, "Japanese"), set()
    everything = set(ids(reader.search("japanese", limit=100)))
    for user_id in (f"u{number}" for number in range(1, 20)):
        assert set(ids(reader.search("japanese", user_id=user_id, limit=100))) == everything
        orders.add(tuple(found := ids(reader.search("japanese", user_id=user_id, limit=len(wanted)))))
        assert set(found) == wanted
    assert len(orders) > 3


@settings(max_examples=30)
@given(st.text(min_size=1, max_size=300), st.sampled_from(["", "pizza "]))
def test_any_text_gets_distinct_items_that_say_what_matched(reader, text, start):
    reply = reader.search((start + text)[:300], limit=5)
    assert len(set(ids(reply))) == len(reply.items) <= 5 and all(item.matches for item in reply.items)


@pytest.mark.parametrize("fields", [{}, {"q": ""}, {"q": "a" * 301}, {"q": 3}, {"q": "\ud800"}])
def test_a_query_that_is_missing_or_too_long_is_refused(reader, fields):
    with pytest.raises(InvalidRequest):
        reader.search(**fields)
