"""Defines the request for a search by words."""

from typing import Annotated

from msgspec import Meta

from megusta_recommender.schemas.requests import ListRequest

LONGEST_QUERY = 300  # characters


class SearchRequest(ListRequest, frozen=True, kw_only=True):
    """The restaurants that some words describe, among those that match every filter given."""

    q: Annotated[
        str,
        Meta(
            min_length=1,
            max_length=LONGEST_QUERY,
            description="A name, a dish or a wish. It is plain text, and has no operators.",
            examples=["ramen"],
        ),
    ]
