"""Fits one peer, in the peers' own environment: fit.py PEER SETTINGS_AS_JSON FOLDER.

FOLDER/reviews.npz has `user`, `restaurant`, `rating` (centred) and `liked` by review, the number of `users`,
and `pictures` by restaurant. FOLDER/factors.npz gets `users` and `restaurants`, whose product is the score.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

SEED = 0
USERS_AT_ONCE = 2000
Factors = tuple[Any, Any]


@dataclass(frozen=True)
class Reviews:
    user: Any
    restaurant: Any
    rating: Any
    liked: Any
    users: Any
    pictures: Any

    def positives(self, on: str) -> tuple[Any, Any]:
        """Returns likes or visits as users × reviewed restaurants, and their rows. No other is a negative."""
        kept = self.liked if on == "likes" else np.ones(len(self.user), bool)
        reviewed, column = np.unique(self.restaurant, return_inverse=True)
        entries = np.ones(kept.sum(), np.float32), (self.user[kept], column[kept])
        return sparse.coo_matrix(entries, shape=(int(self.users), len(reviewed))), reviewed

    def item_factors(self, reviewed: Any, *columns: Any) -> Any:
        """Stacks the factors of the reviewed restaurants, with zeros for the others."""
        factors = np.column_stack(columns)
        padded = np.zeros((len(self.pictures), factors.shape[1]), np.float32)
        padded[reviewed] = factors
        return padded


def with_one(*columns: Any) -> Any:
    """Stacks user factors with a last column of ones, which multiplies the restaurant's bias."""
    return np.column_stack([*columns, np.ones(len(columns[0]))])


def als(reviews: Reviews, on: str, **settings: Any) -> Factors:
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    matrix, reviewed = reviews.positives(on)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=SEED, **settings)
        model.fit(matrix.tocsr(), show_progress=False)
    return model.user_factors, reviews.item_factors(reviewed, model.item_factors)


def lightfm(reviews: Reviews, on: str, epochs: int, photos: bool = False, **settings: Any) -> Factors:
    from lightfm import LightFM

    matrix, reviewed = reviews.positives(on)
    features = sparse.identity(len(reviews.pictures), np.float32, "csr")[:, reviewed]
    if photos:
        features = sparse.hstack([features, sparse.csr_matrix(reviews.pictures)], "csr")
    model = LightFM(loss="warp", random_state=SEED, **settings)
    model.fit(matrix, item_features=features[reviewed], epochs=epochs)
    biases, restaurants = model.get_item_representations(features)
    return with_one(model.user_embeddings), np.column_stack([restaurants, biases])


def cornac_dataset(matrix: Any) -> Any:
    from cornac.data import Dataset

    maps = ({row: row for row in range(count)} for count in matrix.shape)
    entries = matrix.row.astype(int), matrix.col.astype(int), matrix.data.astype(float)
    return Dataset(*matrix.shape, *maps, entries, seed=SEED)


def bpr(reviews: Reviews, on: str, **settings: Any) -> Factors:
    from cornac.models import BPR

    matrix, reviewed = reviews.positives(on)
    model = BPR(seed=SEED, **settings).fit(cornac_dataset(matrix))
    return with_one(model.u_factors), reviews.item_factors(reviewed, model.i_factors, model.i_biases)


def vbpr(reviews: Reviews, on: str, **settings: Any) -> Factors:
    from cornac.data import ImageModality
    from cornac.models import VBPR

    matrix, reviewed = reviews.positives(on)
    dataset = cornac_dataset(matrix)
    dataset.add_modalities(item_image=ImageModality(features=reviews.pictures[reviewed]))
    model = VBPR(seed=SEED, verbose=False, **settings).fit(dataset)
    own = reviews.item_factors(reviewed, model.gamma_item, model.beta_item)
    visual = reviews.pictures @ np.column_stack([model.emb_matrix, model.beta_prime])
    return np.hstack([with_one(model.gamma_user), with_one(model.theta_user)]), np.hstack([own, visual])


def mult_vae(reviews: Reviews, on: str, **settings: Any) -> Factors:
    import torch
    from cornac.models import VAECF

    matrix, reviewed = reviews.positives(on)
    vae = VAECF(seed=SEED, **settings).fit(cornac_dataset(matrix)).vae
    *hidden, last = vae.decoder
    rows, users = matrix.tocsr(), []
    with torch.no_grad():
        for start in range(0, rows.shape[0], USERS_AT_ONCE):
            mean, _ = vae.encode(torch.tensor(rows[start : start + USERS_AT_ONCE].toarray()))
            users.append(torch.nn.Sequential(*hidden)(mean))
        return with_one(torch.cat(users)), reviews.item_factors(reviewed, last.weight.data, last.bias.data)


def sasrec(reviews: Reviews, **settings: Any) -> Factors:
    """Reads each user's reviews in their order, which is by date."""
    import torch
    from cornac.data import SequentialDataset
    from cornac.models import SASRec

    several = np.bincount(reviews.user)[reviews.user] > 1
    entries = zip(reviews.user[several].tolist(), reviews.restaurant[several].tolist(), strict=True)
    dataset = SequentialDataset.from_sit([(*each, at) for at, each in enumerate(entries)], seed=SEED)
    peer = SASRec(seed=SEED, use_biases=True, **settings).fit(dataset)
    # Each user's latest reviews, padded on the left.
    back = reviews.user.searchsorted(reviews.user, "right") - np.arange(len(reviews.user))
    latest, read = np.full((int(reviews.users), peer.max_len), peer.pad_idx), back <= peer.max_len
    items = [dataset.iid_map.get(row, peer.pad_idx) for row in reviews.restaurant[read].tolist()]
    latest[reviews.user[read], -back[read]] = items
    model, every = peer.model.eval(), torch.arange(peer.pad_idx)
    with torch.no_grad():
        parts = [
            model(None, some, every, return_hidden=True) for some in torch.tensor(latest).split(USERS_AT_ONCE)
        ]
    users = torch.cat([hidden for hidden, _, _ in parts])
    return with_one(users), reviews.item_factors(list(dataset.iid_map), *parts[0][1:])


def surprise(reviews: Reviews, algorithm: str, **settings: Any) -> Factors:
    import pandas as pd
    import surprise

    rated = pd.DataFrame(
        {"user": reviews.user, "restaurant": reviews.restaurant, "rating": reviews.rating}
    ).dropna()
    train = surprise.Dataset.load_from_df(rated, surprise.Reader(rating_scale=(-1, 1))).build_full_trainset()
    if algorithm == "SVD":
        model = surprise.SVD(random_state=SEED, **settings).fit(train)
        tastes, traits = model.pu, model.qi
    else:
        model = surprise.BaselineOnly(settings, verbose=False).fit(train)
        tastes, traits = np.zeros((train.n_users, 0)), np.zeros((train.n_items, 0))
    users = np.zeros((int(reviews.users), tastes.shape[1] + 1))
    users[[int(train.to_raw_uid(row)) for row in train.all_users()]] = np.column_stack([model.bu, tastes])
    restaurants = reviews.item_factors(
        [int(train.to_raw_iid(row)) for row in train.all_items()], traits, model.bi
    )
    return with_one(users), np.column_stack([np.ones(len(restaurants)), restaurants])


if __name__ == "__main__":
    peer, settings, folder = sys.argv[1], json.loads(sys.argv[2]), Path(sys.argv[3])
    fit = {each.__name__: each for each in (als, lightfm, bpr, vbpr, mult_vae, sasrec, surprise)}[peer]
    users, restaurants = fit(Reviews(**np.load(folder / "reviews.npz")), **settings)
    np.savez(
        folder / "factors.npz", users=users.astype(np.float32), restaurants=restaurants.astype(np.float32)
    )
