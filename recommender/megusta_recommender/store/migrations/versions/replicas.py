"""Tell stores apart, and find reviews by change and by restaurant."""

from alembic import op
from sqlalchemy import Column, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("clock", Column("identity", Text, nullable=False, server_default=""))
    op.create_index("ix_reviews_change", "reviews", ["change"])
    op.create_index("ix_reviews_restaurant", "reviews", ["restaurant_id", "user_key"])
    if op.get_bind().dialect.name == "postgresql":
        # The planner's statistics would keep a sample of the ids, out of an erasure's reach.
        op.execute("ALTER TABLE users ALTER user_id SET STATISTICS 0")
