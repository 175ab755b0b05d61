"""Turns the task files of SkyPilot and dstack into specs."""

from .files import Imported, import_file

__all__ = ["Imported", "import_file"]
