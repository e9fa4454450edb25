"""What `inspect` found, and its page."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from PIL.Image import Image

from megusta_recommender.files import replacing
from megusta_training.evaluation.page import rendered
from megusta_training.vision import plots
from megusta_training.vision.heat import Heat
from megusta_training.vision.pictures import data_url

EXTREMES = 3
UNCHANGED = 0.9999  # equal pictures have a cosine of 1 but for rounding
MEASURES = {"similarity": "similarity (1 is unchanged)", "gram_distance": "Gram distance (0 is unchanged)"}


@dataclass(frozen=True)
class View:
    """A channel in one network. An activation is its mean over a picture."""

    picture: Image
    is_grey: bool
    activation: float
    photos: list[Image]  # those that excite it most
    photo_activation: float  # of the first

    @property
    def beats_photos(self) -> bool:
        return self.activation > self.photo_activation


@dataclass(frozen=True)
class Difference:
    """Between two pictures, as the original network sees them."""

    similarity: float  # the cosine of their vectors
    gram_distance: float  # from 0 to 1: the distance of their Gram matrices, over the sum of the two's norms


@dataclass(frozen=True)
class Channel:
    layer: str
    number: int
    views: list[View]  # before, and after if there was fine-tuning
    change: Difference | None  # None too where a picture stayed grey
    noise: Difference | None  # between two runs on the original network, from different seeds

    @property
    def stayed_grey(self) -> bool:
        return any(view.is_grey for view in self.views)


@dataclass(frozen=True)
class Findings:
    story: str
    channels: list[Channel]
    photos: int  # how many the networks were shown

    @property
    def by_change(self) -> list[Channel]:
        """The most changed first."""
        return sorted((each for each in self.channels if each.change), key=attrgetter("change.similarity"))

    @property
    def floor(self) -> list[float]:
        return [each.noise.similarity for each in self.channels if each.noise]

    @property
    def views(self) -> list[View]:
        return [view for each in self.channels for view in each.views]

    @property
    def headline(self) -> str:
        similarities = [each.change.similarity for each in self.channels if each.change]
        if all(each.stayed_grey for each in self.channels):
            return "Every channel's picture stayed grey"
        if not similarities:
            return "This encoder was not fine-tuned"
        if min(similarities) >= UNCHANGED:
            return "Fine-tuning left these channels unchanged"
        if not self.floor:
            return "The channels' pictures differ, and no second run tells whether beyond noise"
        beyond = sum(each < min(self.floor) for each in similarities)
        return f"Fine-tuning changed {beyond or 'none'} of {len(similarities)} channels beyond noise"

    def box_plot(self) -> str:
        def spreads(kind: Callable[[Channel], Difference | None], measure: str) -> plots.Spreads:
            values: dict[str, list[float]] = {each.layer: [] for each in self.channels}
            for each in filter(kind, self.channels):
                values[each.layer].append(getattr(kind(each), measure))
            return values

        change, noise = attrgetter("change"), attrgetter("noise")
        return plots.changes(
            {label: (spreads(change, name), spreads(noise, name)) for name, label in MEASURES.items()}
        )


def write_page(out: Path, title: str, findings: Findings | None, heat: Heat | None = None) -> str:
    """Returns its headline."""
    headline = findings.headline if findings else "What in the photo raises the score"
    page = rendered(
        "vision/page.html",
        title=title,
        headline=headline,
        findings=findings,
        heat=heat,
        extremes=EXTREMES,
        src=data_url,
        overlaid=plots.overlaid,
    )
    with replacing(out) as draft:
        draft.write_bytes(page.encode())
    return headline
