"""Names from users and nodes, made safe for files and topics."""

import hashlib
import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

from specinf_host.errors import UserError

LONGEST = 60
LONGEST_FOLDER_BYTES = 255
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
# What some file system refuses or drops, and the first letter of names that `train` skips or takes as splits.
_UNFIT_FOR_FOLDER = re.compile(
    r'[\x00-\x1f\x7f<>:"/\\|?*]|%(?=[0-9a-f]{2})|^[\s._@]|[\s.]\Z'
    rf"|^(?=({_WINDOWS_DEVICE.pattern})(\.|\Z)|(train|training|val|valid|validation|test|testing)\Z).",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def safe_name(name: str) -> str:
    """Letters, digits, `_` and `-` only. A name that has to change gains a hash, so that no two collide."""
    plain = re.sub(r"[^\w-]+", "-", name, flags=re.ASCII).strip("-")[:LONGEST]
    if plain == name and plain and not _WINDOWS_DEVICE.fullmatch(plain):
        return plain
    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}".lstrip("-")


def folder_name(label: str) -> str:
    """A class's folder: its label, with %XX for each character that cannot stand there."""
    name = _UNFIT_FOR_FOLDER.sub(lambda unfit: "".join(f"%{byte:02X}" for byte in unfit[0].encode()), label)
    if not 0 < len(name.encode()) <= LONGEST_FOLDER_BYTES:
        raise UserError(f"no folder can be named after the label {label!r}: give it a shorter one")
    return name


def folded(label: str) -> str:
    """`Cat`, `cat` and `cat.` are one class, and so are the ways in which systems store an `ä`."""
    return unicodedata.normalize("NFKC", label).strip().casefold().removesuffix(".")


def class_name(folder: str) -> str:
    """The label that `folder_name` made this of."""
    return unquote(folder)
