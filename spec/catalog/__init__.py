"""Turns a `resources` entry into a valid machine and its price."""

from .offer import Offer

__all__ = ["Offer"]
