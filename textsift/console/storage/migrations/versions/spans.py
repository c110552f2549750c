"""Where a post's deciding words are."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("posts", sa.Column("spans", sa.Text))
