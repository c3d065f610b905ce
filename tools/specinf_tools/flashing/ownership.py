"""Tells a bundle's files from their user's, in a folder or on a board, so that nothing of the user's is lost.

Each bundle lists its files with their digests. A file is the bundle's only while it matches that list.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

MANIFEST = "specinf_files.sha256"
MAIN = "main.py"
SETTINGS = "specinf_settings.py"
PREFIX = "specinf_"  # of everything else at the top of a node's disk

# Bundles of specinf 0.1 had no list, and only these files.
_UNLISTED = re.compile(r"specinf_(settings\.py|model\.(mpy|bin)|coder\.mpy|(node|boards)/[\w/]+\.mpy)")
_UNLISTED_MAIN = "56d8f4186d91841fb5190f238f1d0c347007d09273aedea7acbb55a6ce5b06f0"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def manifest(files: Mapping[str, bytes]) -> bytes:
    """As sha256sum writes it."""
    return "".join(f"{digest(content)}  {name}\n" for name, content in files.items()).encode()


@dataclass(frozen=True)
class Cleanup:
    """What must go before a new bundle is copied."""

    ours: list[str]  # an earlier bundle's files, as it wrote them
    in_the_way: list[str]  # the user's files, or edited ones, under names that the new bundle needs

    @classmethod
    def plan(cls, present: Mapping[str, str], earlier: bytes, files: Mapping[str, bytes]) -> "Cleanup":
        """`present` has the digests of the files that are there, and `earlier` is their list, if any."""
        listed = set(re.findall(r"([0-9a-f]{64})  (\S+)", earlier.decode(errors="replace")))
        # A copy that was cut off leaves its last file empty.
        listed |= {(digest(b""), name) for _, name in listed}
        listed |= {(digest(content), name) for name, content in files.items()} | {(_UNLISTED_MAIN, MAIN)}
        is_unlisted = MANIFEST not in present and {SETTINGS, "specinf_boards/assembly.mpy"} <= set(present)
        ours = [
            name
            for name, found in present.items()
            if name == MANIFEST or (found, name) in listed or (is_unlisted and _UNLISTED.fullmatch(name))
        ]
        return cls(ours, [name for name in present if name in files and name not in ours])
