import pandas as pd
import pytest

from megusta_embeddings.files import photo_files
from megusta_training.sample_city import write_sample_city


def tables(folder):
    return pd.read_csv(folder / "reviews.csv"), pd.read_csv(folder / "restaurants.csv")


def test_the_default_city(city):
    reviews, restaurants = tables(city)
    photos = [path.relative_to(city / "photos").parts for path in photo_files(city / "photos")]
    assert (len(reviews), reviews["user_id"].nunique(), len(restaurants), len(photos)) == (
        8000,
        600,
        120,
        200,
    )
    assert not reviews.duplicated(["user_id", "restaurant_id"]).any()
    assert restaurants["name"].duplicated().any()
    assert {parts[0] for parts in photos} - set(reviews["restaurant_id"])
    of_reviews = {parts[:2] for parts in photos if len(parts) == 3}
    assert of_reviews and of_reviews <= set(zip(reviews["restaurant_id"], reviews["review_id"], strict=True))
    assert "generated" in (city / "README.txt").read_text()


@pytest.mark.parametrize("noise", [False, True])
def test_tastes_are_planted_unless_all_is_noise(tmp_path, noise):
    write_sample_city(tmp_path, photos=0, noise=noise)
    reviews = pd.merge(*tables(tmp_path))
    loyalty = reviews.groupby(["user_id", "categories"])["rating"].transform("size")
    visits = reviews["restaurant_id"].value_counts()
    assert (reviews["rating"].corr(loyalty) > 0.1) != noise
    assert (visits.max() > 2 * visits.median()) != noise


def test_the_seed_decides_everything(tmp_path):
    def contents(name, seed):
        write_sample_city(tmp_path / name, users=10, restaurants=5, reviews=50, photos=5, seed=seed)
        return [path.read_bytes() for path in photo_files(tmp_path / name)]

    assert contents("first", 1) == contents("again", 1) != contents("other", 2)


def test_a_large_catalogue_is_many_cities_and_users_stay_in_theirs(tmp_path):
    write_sample_city(tmp_path, users=2000, restaurants=12_000, reviews=20_000, photos=0, dated=False)
    reviews = pd.merge(*tables(tmp_path))
    assert len(reviews) == 20_000 and "date" not in reviews and reviews["city"].nunique() == 6
    assert reviews.groupby("user_id")["city"].nunique().max() == 1
