"""Finds the restaurants that some words describe, and orders the good matches for whoever asks."""

from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from megusta_recommender.api.cursors import Paging
from megusta_recommender.api.items import build_items
from megusta_recommender.api.photo_search import Match as PhotoMatch
from megusta_recommender.api.photo_search import nearest_restaurants
from megusta_recommender.api.queries import build_query
from megusta_recommender.core.arrays import Floats, Mask
from megusta_recommender.core.linalg import top_k
from megusta_recommender.core.nearness import ORDINARY_KM, distances_km
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.texts import live_corpus
from megusta_recommender.ranking.feed import Page
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.ranking.preferences import LikedFactors, with_likes
from megusta_recommender.schemas.replies import Item, Match
from megusta_recommender.schemas.search import SearchRequest
from megusta_recommender.search.corpus import Corpus, Hits
from megusta_recommender.search.encoders import CAPTIONS, SENTENCES
from megusta_recommender.search.fusion import KEYWORDS, PHOTOS, PROSE, SCALES, WHOLE_NAME, fuse
from megusta_recommender.search.highlights import passage_matches
from megusta_recommender.search.keywords import TextScores, has_real_word, keyword_scores, name_scores
from megusta_recommender.search.passages import CATEGORY

NEAREST = 100  # texts in each vector space, and restaurants by their photos
NEARBY = 5_000  # restaurants around a position, among which those are looked for
DISTANCE_POWER = 0.25  # a match keeps 84% of its score at 5 km, and half at 75
# How far `relevance` may raise a match's score. For a stranger it does little more than break ties.
PERSONAL_LIFT, STRANGER_LIFT = 0.25, 0.05
SHOWN_SHARE = 0.2  # of an item's strongest match, below which one by meaning alone is not listed


def search_words(
    snapshot: Snapshot, request: SearchRequest, profile: UserProfile, allowed: Mask | None, paging: Paging
) -> tuple[Page, list[Item]]:
    """Returns a page of the good matches, best first. A person's tastes have no say in which are good."""
    request = msgspec.structs.replace(request, limit=paging.depth + paging.limit + 1)
    corpus, words = live_corpus(snapshot), request.q
    query = build_query(snapshot, [profile], [request])
    nearness, nearby = _nearness(snapshot, query, allowed)
    with ThreadPoolExecutor(1) as pool:  # the photos' text tower takes longer than all the rest
        in_photo_space = pool.submit(_in_photo_space, snapshot, corpus, request, nearby)
        found = {KEYWORDS: keyword_scores(corpus, words), WHOLE_NAME: name_scores(corpus, words)}
        hits, _ = _nearest_texts(snapshot, corpus, SENTENCES, request, nearby)
        found[SENTENCES] = TextScores.of_best(hits.take(hits.field <= CATEGORY), len(snapshot))
        found[PROSE] = TextScores.of_best(hits.take(hits.field > CATEGORY), len(snapshot))
        found[CAPTIONS], photos = in_photo_space.result()
    by_source = {source: own.scores for source, own in found.items()}
    by_source[PHOTOS] = np.zeros(len(snapshot), np.float32)
    by_source[PHOTOS][list(photos)] = [photo.cosine for photo in photos.values()]
    scores = fuse(by_source, allowed, has_real_word(corpus, words)) * nearness
    scores[paging.seen(snapshot)] = 0
    if not scores.any():
        return Page(snapshot.model.predict(query, np.zeros((1, 0), np.int32)).take(0), False), []

    lift = PERSONAL_LIFT if profile.is_known or request.point else STRANGER_LIFT
    ranked = _rank(snapshot, query, scores, lift, paging.limit, snapshot.liked_factors(profile))
    rows, items = ranked.rows.tolist(), build_items(snapshot, ranked, [profile], request.point)
    matches = passage_matches(corpus, words, found, rows)
    return Page(ranked, int(np.count_nonzero(scores)) > paging.limit), [
        _with_matches(snapshot, item, matches[row], photos.get(row))
        for row, item in zip(rows, items, strict=True)
    ]


def _nearness(snapshot: Snapshot, query: Query, allowed: Mask | None) -> tuple[Floats | float, Mask | None]:
    """Returns each restaurant's factor for its distance, and marks the allowed ones that are nearest."""
    if query.position is None:
        return 1.0, allowed
    everything = np.arange(len(snapshot), dtype=np.int32)[None]
    (km,) = distances_km(snapshot.model.catalogue.position, everything, query.position)
    factors = (1 + np.nan_to_num(km, nan=ORDINARY_KM) / ORDINARY_KM) ** -DISTANCE_POWER
    eligible = factors if allowed is None else factors * allowed
    if np.count_nonzero(eligible) <= NEARBY:
        return factors, allowed
    return factors, eligible >= np.partition(eligible, -NEARBY)[-NEARBY]


def _nearest_texts(
    snapshot: Snapshot, corpus: Corpus, space: str, request: SearchRequest, allowed: Mask | None
) -> tuple[Hits, Floats | None]:
    """Returns the passages nearest to the query in one space, and its vector if it has one there."""
    encoder = snapshot.version.search_encoders.get(space)
    if not encoder or not any(map(str.isalpha, request.q)):
        return Hits.concatenate([]), None
    vector = encoder.embed_query(request.q)
    return corpus.nearest(space, vector, max(NEAREST, request.limit), allowed), vector


def _in_photo_space(
    snapshot: Snapshot, corpus: Corpus, request: SearchRequest, allowed: Mask | None
) -> tuple[TextScores, dict[int, PhotoMatch]]:
    """Scores names and categories as captions, and finds the nearest photo of each of some restaurants."""
    hits, vector = _nearest_texts(snapshot, corpus, CAPTIONS, request, allowed)
    captions = TextScores.of_best(hits.take(hits.field <= CATEGORY), len(snapshot))
    if vector is None:
        return captions, {}
    nearest = nearest_restaurants(snapshot, vector, allowed, max(NEAREST, request.limit))
    length = float(np.linalg.norm(vector))  # as in `Corpus.nearest`
    return captions, {each.row: each._replace(cosine=each.cosine * length) for each in nearest}


def _rank(
    snapshot: Snapshot, query: Query, scores: Floats, lift: float, limit: int, liked: LikedFactors | None
) -> Ranked:
    """Returns the best matches, once each score is raised by up to `lift` for its rank in `relevance`."""
    model, good = snapshot.model, np.flatnonzero(scores)
    best = good[top_k(scores[good], max(model.candidates, limit))]
    # Thousands may serve pizza. Of those that could reach the list, retrieval says which suit this person.
    contenders: Mask = scores * (1 + lift) >= scores[best[:limit][-1]]
    if np.count_nonzero(contenders) > len(best):
        retrieved = model.retrieve(query, model.candidates, RowSet.of_mask(contenders), "any")[0]
        best = np.union1d(best, retrieved[retrieved >= 0])
    ranked = with_likes(model.predict(query, best[contenders[best]][None].astype(np.int32)).take(0), liked)
    standing = np.sort(ranked.relevance).searchsorted(ranked.relevance) / len(ranked.rows)
    return ranked.take(np.argsort(-scores[ranked.rows] * (1 + lift * standing), kind="stable")[:limit])


def _with_matches(
    snapshot: Snapshot, item: Item, matches: list[tuple[float, Match]], photo: PhotoMatch | None
) -> Item:
    """Lists what matched, the strongest first. A photo that did becomes the item's own."""
    by_photo = float(SCALES[PHOTOS](np.array(photo.cosine))) if photo else 0
    least = SHOWN_SHARE * max([by_photo, *(strength for strength, _ in matches)])
    shown = [(strength, match) for strength, match in matches if match.words or strength >= least]
    if photo and (photo.cosine >= SCALES[PHOTOS].plausible or not shown):
        shown.append((by_photo, Match("photo")))
        item = msgspec.structs.replace(item, photo_id=snapshot.live_photos.photo_id(photo.picture))
    return msgspec.structs.replace(
        item, matches=[match for _, match in sorted(shown, key=lambda each: -each[0])]
    )
