"""Reads a small text file however an editor or a shell saved it."""

import codecs
from pathlib import Path

from .faults import Fault, SpecError

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: str | Path, limit_mb: int) -> str:
    """The file's text with no BOM and with `\\n` for each line end."""

    def refuse(message: str, line: int | None = None) -> SpecError:
        return SpecError(Fault(message, str(path), line))

    limit = limit_mb * 1024 * 1024
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise refuse("there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise refuse("this is a folder. Name a file in it.") from None
    except OSError as error:
        raise refuse(f"this cannot be read: {error.strerror}.") from None
    if len(data) > limit:
        raise refuse(f"this file is over the limit of {limit_mb} MB. Make it smaller.")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refuse(f"this is not {encoding.upper()} text. Save it as UTF-8.", line) from None
    # DOS tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(data: bytes) -> str:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    # With no BOM, UTF-16 shows in the zero byte beside the first, ASCII, character.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(b"\0", 0, 2), "utf-8")
