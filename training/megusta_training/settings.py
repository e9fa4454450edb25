"""What a training can be told, by flags or by a TOML file."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from megusta_embeddings.errors import MegustaError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.signals import SIGNALS

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]

ALWAYS_USED = ("popularity", "neighbours", "taste")  # candidates are drawn from these


class SettingsError(MegustaError):
    pass


class NetworkSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    width: Annotated[int, Meta(ge=1, le=1024)] = 8  # of each id embedding, and of the photo's dense layer
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    # How often ids, and the photo vector, are hidden. Validation chooses among these; 1 is always.
    id_dropout: Annotated[tuple[Share, ...], Meta(min_length=1)] = (1.0, 0.5)
    photo_dropout: Annotated[tuple[Share, ...], Meta(min_length=1)] = (1.0, 0.5)
    class_weights: bool = True
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 0.003
    epochs: Count = 10


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    use_photos: bool = True
    encoder: str = "resnet50"
    without_signals: tuple[str, ...] = ()
    candidates: Annotated[int, Meta(ge=20, le=5000)] = 150
    validation: Annotated[float, Meta(gt=0, le=0.5)] = 0.1
    folds: Annotated[int, Meta(ge=2, le=20)] = 8
    network: NetworkSettings = NetworkSettings()
    data: ReadOptions = msgspec.field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        optional = [name for name in SIGNALS if name not in ALWAYS_USED]
        if unknown := [name for name in self.without_signals if name not in optional]:
            raise ValueError(f"`without_signals` takes {', '.join(optional)}; not {unknown[0]!r}")

    @classmethod
    def read(cls, file: Path | None, reading: ReadOptions | None = None, **given: Any) -> "Settings":
        """The file's settings under those given, None meaning not given."""
        try:
            written = msgspec.toml.decode(file.read_bytes()) if file else {}
            settings = msgspec.convert(written | {name: v for name, v in given.items() if v is not None}, cls)
        except ValueError as error:
            raise SettingsError(f"{file or 'Settings'}: {error}") from None
        return msgspec.structs.replace(settings, data=reading.over(settings.data)) if reading else settings
