"""A model's folder: what the node and the host must agree on. docs/formats.md describes the files."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import specinf_models
from specinf_host.errors import UserError
from specinf_host.model.frontend import Level
from specinf_host.model.tasks import CLASSIFY, FUSE, TASKS, Task

FORMAT = 3
MANIFEST = "model.json"
CODER = "coder.json"
STAGES = 3
DIGEST_BYTES = 8
CURE = "copy the model's whole folder again, or train it again"
SHIPPED = Path(specinf_models.__file__).parent


@dataclass(frozen=True)
class Network:
    """What is known of the node's network. Tables are indexed [level][stage]."""

    accuracy: list[list[float]]  # on validation data
    instructions: list[list[int]]  # of each stage alone; the first includes the step to the grid
    default_level: int
    default_price: float  # the doubt that a million instructions must remove


@dataclass(frozen=True)
class Model:
    folder: Path
    classes: list[str]
    height: int
    width: int
    channels: int
    levels: list[Level]
    transform_instructions: list[int]  # pixels to coefficients, by level
    network: Network | None = None  # None if the task streams
    frames: int = 1  # in a window
    frame_hz: float = 0  # of a streaming node
    task: Task = CLASSIFY
    bursts: bool = False  # whether a watching node follows the rules of specinf_node.vision.bursts
    defers: bool = False  # whether it stops at its first exit when its host will judge the window

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        """Open a model's folder or, if there is none of that name, a shipped model."""
        is_shipped = name in shipped_names() and not Path(name, MANIFEST).is_file()
        folder = SHIPPED / name if is_shipped else Path(name)
        if not (folder / MANIFEST).is_file():
            raise UserError(
                f"no model at {name}: give a folder that holds {MANIFEST}, "
                f"or one of {', '.join(shipped_names())}"
            )
        with stored_fields(folder / MANIFEST, FORMAT) as fields:
            fields["levels"] = [Level(**level) for level in fields["levels"]]
            fields["network"] = fields["network"] and Network(**fields["network"])
            format_1_task = CLASSIFY if fields["network"] else FUSE
            fields["task"] = TASKS[fields.get("task", format_1_task.name)]
            return cls(folder, **fields)

    def save(self) -> None:
        fields = {"format": FORMAT} | asdict(self) | {"task": self.task.name}
        del fields["folder"]
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / MANIFEST).write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    def stage_path(self, level: int, stage: int) -> Path:
        """The graph of one stage, counted from 0. Its file's name counts stages as exits are, from 1."""
        return self.folder / f"level{level}_stage{stage + 1}.tflite"

    @cached_property
    def digest(self) -> bytes:
        """Covers all that gives a packet its meaning, so recalibrating the host needs no new flash."""
        with reading(self.folder / CODER) as path:
            coder = json.loads(path.read_bytes())
        agreed = [self.classes, self.shape, self.frames, [asdict(level) for level in self.levels], coder]
        digest = hashlib.sha256(json.dumps(agreed, sort_keys=True).encode())
        for level in range(0 if self.task.streams else len(self.levels)):
            for stage in range(STAGES):
                with reading(self.stage_path(level, stage)) as path:
                    digest.update(path.read_bytes())
        return digest.digest()[:DIGEST_BYTES]

    def serves(self, digest: bytes) -> bool:
        """Whether the digest is this model's, or that of an earlier release of it."""
        released = {digests[-1]: digests for digests in specinf_models.DIGESTS.values()}
        return digest == self.digest or digest.hex() in released.get(self.digest.hex(), ())


def shipped_names() -> list[str]:
    return sorted(manifest.parent.name for manifest in SHIPPED.glob(f"*/{MANIFEST}"))


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Whatever goes wrong in making sense of this file of a model is blamed on the file."""
    if not path.is_file():
        raise UserError(f"{path} is missing: {CURE}")
    try:
        yield path
    except (ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged ({error}): {CURE}") from None


@contextmanager
def stored_fields(path: Path, newest_format: int) -> Iterator[dict[str, Any]]:
    """The fields of a model's .json or .npz file, less its format."""
    with reading(path):
        if path.suffix == ".npz":
            with np.lib.npyio.NpzFile(path) as saved:  # type: ignore[arg-type]
                fields = {name: array if array.ndim else array.item() for name, array in saved.items()}
        else:
            fields = json.loads(path.read_bytes())
        if fields.pop("format") > newest_format:
            raise UserError(f"{path} was saved by a newer specinf: upgrade specinf")
        yield fields
