"""Turns a `resources` entry into a valid machine and its price."""

from .lookup import findings, offers, prices_date
from .offer import Offer

__all__ = ["Offer", "findings", "offers", "prices_date"]
