"""Shared networks, and reservations of a group's budget."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "networks",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("cloud", sa.String(), nullable=False),
        sa.Column("scope", sa.String(), nullable=False),
        sa.Column("joinable", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "network_users",
        sa.Column("network", sa.String(), primary_key=True),
        sa.Column("environment", sa.String(), primary_key=True),
    )
    op.create_table(
        "reservations",
        sa.Column("key", sa.String(), primary_key=True),
        sa.Column("parent", sa.String(), nullable=False, index=True),
        sa.Column("usd", sa.Double(), nullable=False),
    )
