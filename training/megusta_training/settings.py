"""Defines and reads the settings of a training, which come from a preset, a TOML file and flags."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from megusta_common.errors import MegustaError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.ranking.dislikes import DISLIKE_COST
from megusta_recommender.signals import SIGNALS
from megusta_training.encoders import AUTOENCODER, DEFAULT
from megusta_training.finetuning.settings import AutoencoderSettings, FinetuningSettings

Share = Annotated[float, Meta(ge=0, le=1)]

# Each signal's own settings, under its name.
SignalsSettings: Any = msgspec.defstruct(
    "SignalsSettings",
    [(name, type(signal.default_settings), signal.default_settings) for name, signal in SIGNALS.items()],
    module=__name__,
    frozen=True,
    forbid_unknown_fields=True,
)

# A preset is a set of defaults, which a file or a flag may still change.
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "thesis": {
        "encoder": "resnet50",
        "without_signals": [
            "mainstream",
            "trend",
            "ratings",
            "crowd",
            "embedding",
            "distance",
            "chain",
            "cuisine",
            *(name for name, signal in SIGNALS.items() if signal.reads_events),
        ],
        "network": {
            "signals": False,
            "width": 512,
            "photo_width": 256,
            "id_dropout": [0.0],
            "photo_dropout": [0.0],
            "learning_rate": 0.0005,
            "epochs": 10,
            "dropout": 0.2,
            "weight_decay": 0.01,
        },
    },
}


class SettingsError(MegustaError):
    pass


class NetworkSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Shapes the rankers' networks and their training. It is the settings' `network` table."""

    signals: bool = True  # without them it is Blanco Mallo's network, and `relevance` is `score`
    width: Annotated[int, Meta(ge=1, le=1024)] = 8  # of each id embedding, and of the photo's dense layer
    photo_width: Annotated[int, Meta(ge=1, le=256)] = 16  # how many photo features that layer reads
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    weight_decay: Annotated[float, Meta(ge=0, le=10)] = 0.3
    # How often ids, and the photo vector, are hidden. Validation chooses among these; 1 is always.
    id_dropout: Annotated[tuple[Share, ...], Meta(min_length=1)] = (1.0,)
    photo_dropout: Annotated[tuple[Share, ...], Meta(min_length=1)] = (1.0, 0.5)
    class_weights: bool = True
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.003
    optimizer: Literal["adam", "rmsprop"] = "adam"
    # At most. With none, it is the linear model of the signals.
    epochs: Annotated[int, Meta(ge=0)] | Literal["auto"] = "auto"
    monitor: Literal["loss", "b_score"] = "loss"  # what stops the training of `score`

    def __post_init__(self) -> None:
        if not self.signals and max(self.id_dropout) == 1:
            raise ValueError("a network without `signals` needs ids, so `id_dropout` must be below 1")
        if not self.signals and not self.epochs:
            raise ValueError("a network without `signals` knows nothing untrained, so it needs `epochs`")

    def most_epochs(self, dated: bool) -> int:
        """With dates a network has more to learn, as it weighs trends against each other."""
        return (10 if dated else 5) if self.epochs == "auto" else self.epochs


class EmbeddingSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Shapes the two-tower model. It is the settings' `embeddings` table."""

    fewest_restaurants: Annotated[int, Meta(ge=0)] = 5000  # that share diners, in the largest region
    width: Annotated[int, Meta(ge=1, le=256)] = 64
    temperature: Annotated[float, Meta(ge=0.02, le=1)] = 0.1
    negatives: Annotated[int, Meta(ge=1, le=65_536)] = 2048
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.02
    epochs: Annotated[int, Meta(ge=1)] = 8


class SearchSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Says what search by words may cost. It is the settings' `search` table."""

    meaning: bool = True  # without it a version holds no text encoder, and search goes by the words alone
    indexed_sentences: Annotated[int, Meta(ge=0)] = 2_000_000  # of reviews, that are found by their words
    embedded_sentences: Annotated[int, Meta(ge=0)] = 20_000  # of those, that are found by their meaning too
    captions: Annotated[int, Meta(ge=0)] = 2_000  # categories and names that the photos' text tower embeds


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Holds all that a training can be told. docs/settings.md describes each key."""

    preset: Literal["default", "thesis"] = "default"
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    use_photos: bool = True
    encoder: str = DEFAULT
    fine_tune: bool = False
    augment: Literal["none", "minority", "both"] = "none"  # whose review photos get altered copies
    copies: Annotated[int, Meta(ge=1, le=16)] = 2  # of each such photo
    without_signals: tuple[str, ...] = ()
    candidates: Annotated[int, Meta(ge=20, le=5000)] = 150
    dislike_cost: Annotated[float, Meta(ge=0, le=10)] = DISLIKE_COST  # likes, for each expected dislike
    validation: Annotated[float, Meta(gt=0, le=0.5)] = 0.1  # the share held out, for validation and test
    folds: Annotated[int, Meta(ge=2, le=20)] = 8
    signals: SignalsSettings = SignalsSettings()
    embeddings: EmbeddingSettings = EmbeddingSettings()
    network: NetworkSettings = NetworkSettings()
    tuning: FinetuningSettings = FinetuningSettings()
    autoencoder: AutoencoderSettings = AutoencoderSettings()
    search: SearchSettings = SearchSettings()
    data: ReadOptions = msgspec.field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        optional = [name for name, signal in SIGNALS.items() if signal.optional]
        if unknown := [name for name in self.without_signals if name not in optional]:
            raise ValueError(f"`without_signals` takes {', '.join(optional)}; not {unknown[0]!r}")
        if self.fine_tune and self.encoder == AUTOENCODER:
            raise ValueError(
                "`fine_tune` is for a pretrained encoder; the autoencoder learns from photos alone"
            )

    @classmethod
    def read(
        cls,
        file: Path | None,
        reading: ReadOptions | None = None,
        usual_encoder: str = DEFAULT,
        /,
        **overrides: Any,
    ) -> "Settings":
        """Returns the preset's settings under the file's, under those of `overrides` that are not None.

        The encoder is `usual_encoder` unless one of the three names another.
        """
        try:
            written = msgspec.toml.decode(file.read_bytes()) if file else {}
            own = overlaid(written, {name: value for name, value in overrides.items() if value is not None})
            preset = {"encoder": usual_encoder} | PRESETS.get(str(own.get("preset")), {})
            settings = msgspec.convert(overlaid(preset, own), cls)
        except ValueError as error:
            raise SettingsError(f"{file or 'Settings'}: {error}") from None
        return msgspec.structs.replace(settings, data=reading.over(settings.data)) if reading else settings


def overlaid(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Merges two tables key by key at every depth, so that setting one of the network's keeps its others."""
    tables = (name for name in over if isinstance(over[name], dict) and isinstance(under.get(name), dict))
    return under | over | {name: overlaid(under[name], over[name]) for name in tables}
