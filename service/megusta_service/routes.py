"""Defines the routes. Each calls one method of `Recommender`, and its docstring is its summary in OpenAPI."""

from typing import Annotated, Any, Literal

import msgspec

from megusta_recommender.schemas import controls, monitoring, replies
from megusta_recommender.schemas.catalogue import CatalogueRequest, CatalogueSummary
from megusta_recommender.schemas.changes import (
    FeedbackRequest,
    MergeRequest,
    PreferencesRequest,
    RestaurantPatch,
    RestaurantRequest,
    UserRequest,
)
from megusta_recommender.schemas.requests import (
    AudienceRequest,
    ListRequest,
    RecommendationsRequest,
    Request,
    ScoresRequest,
    SimilarRequest,
    UserId,
    VersionName,
)
from megusta_recommender.schemas.search import SearchRequest
from megusta_service import openapi
from megusta_service.access import Access
from megusta_service.pages import REPORT_POLICY
from megusta_service.routing import ROUTES, Media, route
from megusta_service.worker import Worker

Jpeg = Annotated[bytes, Media("image/jpeg")]
Report = Annotated[bytes, Media("text/html; charset=utf-8", {"Content-Security-Policy": REPORT_POLICY})]
PrometheusText = Annotated[bytes, Media("text/plain; version=0.0.4; charset=utf-8")]


class VersionQuery(Request, frozen=True):
    version: VersionName = None


class UserQuery(VersionQuery, frozen=True):
    user_id: UserId = None


class Alive(msgspec.Struct):
    status: Literal["ok"]


class Ready(Alive, omit_defaults=True):
    version: str
    stale: replies.Stale = False


@route("GET", "/healthz", Access.OPEN)
def health() -> Alive:
    """Check that the process answers."""
    return Alive("ok")


@route("GET", "/readyz", Access.OPEN)
def readiness(worker: Worker) -> Ready:
    """Check that a model is loaded, and that HOME's live store is there and has been read."""
    return Ready("ok", **worker.check_ready())


@route("GET", "/metrics", Access.FULL)
def prometheus_metrics(worker: Worker) -> PrometheusText:
    """Get the Prometheus metrics, summed over the workers."""
    return worker.collect_metrics()


@route("GET", "/openapi.json", Access.READ)
def description() -> dict[str, Any]:
    """Get this document."""
    return openapi.document(ROUTES)


@route("POST", "/v1/scores", Access.READ)
def scores(worker: Worker, body: ScoresRequest) -> replies.Scores:
    """Score restaurants for one user."""
    return worker.scores.submit(body) if body.is_light else worker.recommender.scores(body)


@route("POST", "/v1/recommendations", Access.READ)
def recommend(worker: Worker, access: Access, body: RecommendationsRequest) -> replies.Items:
    """Recommend restaurants to a user, a newcomer or a group."""
    if body.explain:
        access.require(Access.FULL)  # reasons quote the user's reviews
    return worker.lists.submit(body) if body.is_light else worker.recommender.recommend(body)


@route("GET", "/v1/search", Access.READ)
def search_words(worker: Worker, query: SearchRequest) -> replies.Items:
    """Find restaurants by words, in their names, categories, descriptions, reviews and photos."""
    return worker.recommender.search_words(query)


@route("POST", "/v1/search", Access.READ)
def search(worker: Worker, photo: bytes, query: ListRequest) -> replies.Items:
    """Find the restaurants whose photos look most like this one."""
    return worker.recommender.search(photo, query)


@route("POST", "/v1/embeddings", Access.FULL)
def embed(worker: Worker, photo: bytes, query: VersionQuery) -> replies.Embedding:
    """Turn a photo into its vector."""
    return worker.recommender.embed(photo, query.version)


@route("POST", "/v1/feedback", Access.FULL)
def feedback(worker: Worker, body: FeedbackRequest) -> replies.Accepted:
    """Store events. They are durable before the reply, and count in every later answer."""
    return worker.recommender.feedback(body)


@route("GET", "/v1/restaurants/{restaurant_id}", Access.READ)
def restaurant(worker: Worker, restaurant_id: str, query: VersionQuery) -> replies.RestaurantReply:
    """Read a restaurant."""
    return worker.recommender.restaurant(restaurant_id, query.version)


@route("PUT", "/v1/restaurants/{restaurant_id}", Access.FULL)
def put_restaurant(worker: Worker, restaurant_id: str, body: RestaurantRequest) -> replies.RestaurantReply:
    """Add a restaurant, or replace what is known of one."""
    return worker.recommender.put_restaurant(restaurant_id, body)


@route("PATCH", "/v1/restaurants/{restaurant_id}", Access.FULL)
def patch_restaurant(worker: Worker, restaurant_id: str, body: RestaurantPatch) -> replies.RestaurantReply:
    """Change some of a restaurant's fields, such as `closed`."""
    return worker.recommender.patch_restaurant(restaurant_id, body)


@route("DELETE", "/v1/restaurants/{restaurant_id}", Access.FULL)
def delete_restaurant(worker: Worker, restaurant_id: str) -> replies.Deleted:
    """Delete a restaurant and its photos."""
    return worker.recommender.delete_restaurant(restaurant_id)


@route("GET", "/v1/restaurants/{restaurant_id}/similar", Access.READ)
def similar(worker: Worker, restaurant_id: str, query: SimilarRequest) -> replies.Items:
    """List the restaurants most like this one."""
    return worker.recommender.similar(restaurant_id, query)


@route("GET", "/v1/restaurants/{restaurant_id}/embedding", Access.FULL)
def embedding(worker: Worker, restaurant_id: str, query: VersionQuery) -> replies.RestaurantEmbedding:
    """Read a restaurant's embedding."""
    return worker.recommender.embedding(restaurant_id, query.version)


@route("GET", "/v1/restaurants/{restaurant_id}/audience", Access.FULL)
def audience(worker: Worker, restaurant_id: str, query: AudienceRequest) -> replies.Audience:
    """List a restaurant's likely new customers."""
    return worker.recommender.audience(restaurant_id, query)


@route("GET", "/v1/restaurants/{restaurant_id}/photos", Access.READ)
def photos(worker: Worker, restaurant_id: str, query: UserQuery) -> replies.Photos:
    """List a restaurant's photos, the most appealing to this user first."""
    return worker.recommender.photos(restaurant_id, query.user_id, query.version)


@route("POST", "/v1/restaurants/{restaurant_id}/photos", Access.FULL)
def add_photo(worker: Worker, restaurant_id: str, photo: bytes) -> replies.PhotoAdded:
    """Add a photo to a restaurant."""
    return worker.recommender.add_photo(restaurant_id, photo)


@route("GET", "/v1/restaurants/{restaurant_id}/photos/{photo_id}", Access.READ)
def thumbnail(worker: Worker, restaurant_id: str, photo_id: str, query: VersionQuery) -> Jpeg:
    """Get a photo's thumbnail, which has no metadata."""
    return worker.recommender.thumbnail(restaurant_id, photo_id, query.version)


@route("DELETE", "/v1/restaurants/{restaurant_id}/photos/{photo_id}", Access.FULL)
def delete_photo(worker: Worker, restaurant_id: str, photo_id: str) -> replies.Deleted:
    """Delete a photo."""
    return worker.recommender.delete_photo(restaurant_id, photo_id)


@route("GET", "/v1/users", Access.FULL)
def some_users(worker: Worker) -> replies.Users:
    """Name a few users who have reviews, to try the recommender with."""
    return worker.recommender.some_users()


@route("GET", "/v1/users/{user_id}", Access.FULL)
def user(worker: Worker, user_id: str, query: UserRequest) -> replies.User:
    """Read all that is held on a user, apart from their logged lists."""
    return worker.recommender.user(user_id, query.version, limit=query.limit, offset=query.offset)


@route("DELETE", "/v1/users/{user_id}", Access.FULL)
def erase_user(worker: Worker, user_id: str) -> replies.Deleted:
    """Erase a user, from answers at once and from every later training."""
    return worker.recommender.erase_user(user_id)


@route("PUT", "/v1/users/{user_id}/preferences", Access.FULL)
def put_preferences(worker: Worker, user_id: str, body: PreferencesRequest) -> replies.PreferencesReply:
    """Replace what a user has said that they like, avoid and need."""
    return worker.recommender.put_preferences(user_id, body)


@route("GET", "/v1/users/{user_id}/preferences", Access.FULL)
def preferences(worker: Worker, user_id: str) -> replies.PreferencesReply:
    """Read a user's preferences."""
    return worker.recommender.preferences(user_id)


@route("POST", "/v1/users/{user_id}/merge", Access.FULL)
def merge_user(worker: Worker, user_id: str, body: MergeRequest) -> replies.Merged:
    """Move all that is held under an anonymous id to this user."""
    return worker.recommender.merge_user(user_id, body)


@route("DELETE", "/v1/users/{user_id}/reviews/{restaurant_id}", Access.FULL)
def delete_review(worker: Worker, user_id: str, restaurant_id: str) -> replies.Deleted:
    """Delete a user's review of one restaurant, and its photos."""
    return worker.recommender.delete_review(user_id, restaurant_id)


@route("GET", "/v1/rules", Access.FULL)
def rules(worker: Worker) -> controls.Rules:
    """List the rules."""
    return worker.recommender.rules()


@route("PUT", "/v1/rules/{name}", Access.FULL)
def put_rule(worker: Worker, name: str, body: controls.Rule) -> controls.RuleReply:
    """Add or replace a rule that pins, boosts or blocks restaurants."""
    return worker.recommender.put_rule(name, body)


@route("GET", "/v1/rules/{name}", Access.FULL)
def rule(worker: Worker, name: str) -> controls.RuleReply:
    """Read a rule."""
    return worker.recommender.rule(name)


@route("DELETE", "/v1/rules/{name}", Access.FULL)
def delete_rule(worker: Worker, name: str) -> replies.Deleted:
    """Delete a rule."""
    return worker.recommender.delete_rule(name)


@route("GET", "/v1/settings", Access.FULL)
def settings(worker: Worker) -> controls.SettingsReply:
    """Read how lists are arranged and logged."""
    return worker.recommender.settings()


@route("PATCH", "/v1/settings", Access.FULL)
def patch_settings(worker: Worker, body: controls.SettingsPatch) -> controls.SettingsReply:
    """Change some of those settings, on every replica."""
    return worker.recommender.patch_settings(body)


@route("GET", "/v1/ab-tests", Access.FULL)
def ab_tests(worker: Worker) -> controls.AbTests:
    """List the A/B tests."""
    return worker.recommender.ab_tests()


@route("PUT", "/v1/ab-tests/{name}", Access.FULL)
def put_ab_test(worker: Worker, name: str, body: controls.AbTestRequest) -> controls.AbTestResult:
    """Start an A/B test, in which a share of the users get another version."""
    return worker.recommender.put_ab_test(name, body)


@route("GET", "/v1/ab-tests/{name}", Access.FULL)
def ab_test(worker: Worker, name: str) -> controls.AbTestResult:
    """Read an A/B test's result so far. It may be read as often as you like."""
    return worker.recommender.ab_test(name)


@route("POST", "/v1/ab-tests/{name}/stop", Access.FULL)
def stop_ab_test(worker: Worker, name: str) -> controls.AbTestResult:
    """Stop an A/B test, and keep its result."""
    return worker.recommender.stop_ab_test(name)


@route("DELETE", "/v1/ab-tests/{name}", Access.FULL)
def delete_ab_test(worker: Worker, name: str) -> replies.Deleted:
    """Stop an A/B test, and delete its result."""
    return worker.recommender.delete_ab_test(name)


@route("GET", "/v1/lists", Access.FULL)
def logged_lists(worker: Worker, query: monitoring.LogRequest) -> monitoring.LoggedLists:
    """Read the log of lists: what was shown, and the events that it led to."""
    return worker.recommender.logged_lists(query)


@route("GET", "/v1/health", Access.FULL)
def feed_health(worker: Worker) -> monitoring.Health:
    """Read how the last day's recommendations fared."""
    return worker.recommender.health()


@route("GET", "/v1/daily-rates", Access.FULL)
def daily_rates(worker: Worker, query: monitoring.DailyRatesRequest) -> monitoring.DailyRates:
    """Read how each of the latest days' recommendations fared."""
    return worker.recommender.daily_rates(query)


@route("GET", "/v1/catalogue", Access.FULL)
def catalogue(worker: Worker, query: CatalogueRequest) -> CatalogueSummary:
    """Read which facts the restaurants have, and their positions for a map."""
    return worker.recommender.catalogue(query)


@route("GET", "/v1/overview", Access.READ)
def overview(worker: Worker, query: VersionQuery) -> replies.Overview:
    """Read the rating scale, and the cities and categories to filter by."""
    return worker.recommender.overview(query.version)


@route("GET", "/v1/versions", Access.FULL)
def versions(worker: Worker) -> replies.Versions:
    """List the model's versions."""
    return worker.recommender.versions()


@route("GET", "/v1/versions/{version}/report", Access.FULL)
def report(worker: Worker, version: str) -> Report:
    """Get the report that training wrote on a version."""
    return worker.recommender.report(version)
