"""Create the store."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Text

revision = "1"
down_revision = None

BYTEWISE = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    def keys(*names: str) -> list[Column[str]]:
        return [Column(name, BYTEWISE, primary_key=True) for name in names]

    def change(index: bool) -> Column[int]:
        return Column("change", BigInteger, nullable=False, index=index)

    clock = op.create_table(
        "clock",
        change(index=False),
        Column("catalogue", BigInteger, nullable=False),
        Column("unscrubbed", Boolean, nullable=False),
    )
    op.bulk_insert(clock, [{"change": 0, "catalogue": 0, "unscrubbed": False}])
    op.create_table(
        "users", *keys("user_key"), Column("user_id", BYTEWISE, nullable=False), sqlite_with_rowid=False
    )
    op.create_table(
        "reviews",
        *keys("user_key", "restaurant_id"),
        *(Column(name, Double, nullable=name != "arrived") for name in ("rating", "day", "arrived")),
        Column("beats_data", Boolean, nullable=False),
        change(index=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "restaurants", *keys("restaurant_id"), Column("record", Text, nullable=False), change(index=True)
    )
    op.create_table(
        "photos",
        *keys("restaurant_id", "photo_id"),
        *(Column(name, Text, nullable=False, index=True) for name in ("digest", "user_key")),
        change(index=True),
    )
    op.create_table(
        "tombstones",
        *keys("user_key", "restaurant_id", "photo_id"),
        change(index=True),
        sqlite_with_rowid=False,
    )
