"""Invents restaurants: what DATA says of them, and the hidden traits that their reviews follow."""

import numpy as np
import pandas as pd

COLUMNS = ["restaurant_id", "name", "latitude", "longitude", "categories", "city", "price", "hours"]
PER_CITY = 2000
NEIGHBOURHOODS = 6

# cuisine: its second category, and the forms that its restaurants' names take
CUISINES = {
    "Pizza": ("Italian", ("Pizzeria {}", "Forno {}", "{} Slice")),
    "Sushi": ("Japanese", ("{} Sushi", "{} Maki Bar", "Omakase {}")),
    "Burgers": ("American", ("{} Burgers", "{} Diner", "The {} Grill")),
    "Tacos": ("Mexican", ("Taquería {}", "Cantina {}", "Tacos {}")),
    "Ramen": ("Japanese", ("{} Ramen", "{} Noodle House", "Menya {}")),
    "Salads": ("Vegetarian", ("{} Greens", "The {} Garden", "{} & Leaf")),
    "Paella": ("Spanish", ("Casa {}", "Arrocería {}", "Taberna {}")),
    "Desserts": ("Cafe", ("Café {}", "{} Bakery", "Pâtisserie {}")),
}
WORDS = (
    "Alba Amber Aurora Bruma Cedar Comet Coral Ember Faro Fig Harbour Hazel Indigo Iris Juniper Lantern "
    "Laurel Luna Magpie Marea Maple Nube Olmo Otter Pepper Quince Robin Saffron Sol Tide Vela Willow"
)
CITIES = ("Villamar", "Puerto Claro", "Monteluz", "Riosol", "Valdeoro")
HOURS = (
    "Mo-Su 12:00-23:00",
    "Tu-Su 13:00-16:00,20:00-23:30",
    "Mo-Sa 09:00-21:00",
    "Mo-Th 18:00-24:00; Fr-Sa 18:00-02:30",
    "We-Su 19:00-01:00",
    "Mo-Fr 11:30-22:00; Sa-Su 10:00-23:00",
)


def invent_restaurants(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Returns `COLUMNS`, and the hidden `town`, `neighbourhood`, `cuisine`, `quality` and `popularity`.

    Rows are in order of town. A restaurant of no popularity has just opened.
    """
    towns = -(-count // PER_CITY)
    town = np.arange(count) * towns // count
    neighbourhood = rng.integers(NEIGHBOURHOODS, size=count)
    centres = np.stack([42.6 - np.arange(towns) % 10 * 0.5, -7.5 + np.arange(towns) // 10 * 0.5], axis=1)
    quarters = centres[:, None] + rng.normal(0, 0.018, (towns, NEIGHBOURHOODS, 2))
    position = (quarters[town, neighbourhood] + rng.normal(0, 0.003, (count, 2))).round(5)

    # A tenth are branches of chains, and share a brand's name, cuisine, price and most of its quality.
    brands = [
        (cuisine, form.format(word))
        for cuisine, (_, forms) in CUISINES.items()
        for form in forms
        for word in WORDS.split()
    ]
    brand = np.resize(rng.permutation(len(brands)), count)
    branches = rng.permutation(count)[: count // 10]
    brand[branches] = rng.choice(brand[: 3 * towns], len(branches))
    cuisine, name = np.array(brands)[brand].T
    quality = 0.8 * rng.normal(size=len(brands))[brand] + 0.6 * rng.normal(size=count)
    popularity = rng.lognormal(0.3 * quality, 0.9)
    popularity[rng.permutation(count)[: count // 24]] = 0

    rounds, rows = np.divmod(range(towns), len(CITIES))
    cities = [CITIES[row] + (f" {lap + 1}" if lap else "") for lap, row in zip(rounds, rows, strict=True)]
    return pd.DataFrame(
        {
            "restaurant_id": [f"r{number}" for number in range(1, count + 1)],
            "name": name,
            "latitude": position[:, 0],
            "longitude": position[:, 1],
            "categories": [f"{first}, {CUISINES[first][0]}" for first in cuisine],
            "city": np.array(cities)[town],
            "price": rng.choice([1, 2, 3, 4], len(brands), p=[0.3, 0.4, 0.2, 0.1])[brand],
            "hours": rng.choice(HOURS, count),
            "town": town,
            "neighbourhood": neighbourhood,
            "cuisine": cuisine,
            "quality": quality,
            "popularity": popularity,
        }
    )
