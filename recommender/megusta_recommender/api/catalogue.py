"""Holds `Recommender`'s method that sums up the catalogue."""

from typing import Any

import numpy as np

from megusta_recommender.api.base import RecommenderBase
from megusta_recommender.live.texts import live_corpus
from megusta_recommender.schemas.catalogue import MOST_POINTS, CatalogueRequest, CatalogueSummary
from megusta_recommender.schemas.requests import ListRequest

DECIMALS = 5  # of a degree, which is about a metre


class CatalogueMethods(RecommenderBase):
    def catalogue(self, request: CatalogueRequest | None = None, /, **fields: Any) -> CatalogueSummary:
        """Says which facts the open restaurants have, and where they are."""
        request, snapshot = CatalogueRequest.of(request, fields), self._snapshot()
        in_city = snapshot.listed & snapshot.selected(
            lambda index: index.matching(ListRequest(city=request.city))
        )
        listed = in_city.rows()
        degrees = np.degrees(snapshot.facet_values(lambda facets: facets.position.T)[listed])
        degrees = degrees[~np.isnan(degrees).any(axis=1)]
        sample = np.linspace(0, len(degrees) - 1, min(len(degrees), MOST_POINTS)).astype(int)
        has_text = any(len(segment.text_index.texts) for segment in live_corpus(snapshot).segments)
        return CatalogueSummary(
            **snapshot.stamp,
            restaurants=len(listed),
            has_prices=bool(snapshot.facet_values(lambda facets: facets.price)[listed].any()),
            has_hours=(in_city & snapshot.selected(lambda index: index.with_hours)).count() > 0,
            searches_words=has_text or bool(snapshot.version.search_encoders),
            reads_time=snapshot.model.features.reads_events,
            centre=np.median(degrees, axis=0).round(DECIMALS).tolist() if len(degrees) else None,
            points=degrees[sample].round(DECIMALS).tolist(),
        )
