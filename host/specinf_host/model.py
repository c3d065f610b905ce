"""A model's folder: what the node and the host must agree on. docs/formats.md describes the files."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import specinf_models
from specinf_host.errors import UserError
from specinf_host.frontend import Level

FORMAT = 1
MANIFEST = "model.json"
CODER = "coder.json"
STAGES = 3
DIGEST_BYTES = 8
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
    network: Network | None = None  # a node without one streams its frames unclassified
    frames: int = 1  # in a window
    frame_hz: float = 0  # of a streaming node

    @classmethod
    def load(cls, name: str | Path) -> "Model":
        """Open a shipped model by its name, or a model's folder."""
        folder = SHIPPED / name if name in shipped_names() else Path(name)
        if not (folder / MANIFEST).is_file():
            raise UserError(
                f"no model at {name}: give a folder that holds {MANIFEST}, "
                f"or one of {', '.join(shipped_names())}"
            )
        try:
            fields = json.loads((folder / MANIFEST).read_bytes())
            if fields.pop("format") > FORMAT:
                raise UserError(f"the model {name} was saved by a newer specinf: upgrade specinf")
            fields["levels"] = [Level(**level) for level in fields["levels"]]
            fields["network"] = fields["network"] and Network(**fields["network"])
            return cls(folder, **fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{folder / MANIFEST} is damaged ({error}): train the model again") from None

    def save(self) -> None:
        fields = {"format": FORMAT} | asdict(self)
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
        coder = json.loads((self.folder / CODER).read_bytes())
        agreed = [self.classes, self.shape, self.frames, [asdict(level) for level in self.levels], coder]
        digest = hashlib.sha256(json.dumps(agreed, sort_keys=True).encode())
        for level in range(len(self.levels) if self.network else 0):
            for stage in range(STAGES):
                digest.update(self.stage_path(level, stage).read_bytes())
        return digest.digest()[:DIGEST_BYTES]


def shipped_names() -> list[str]:
    return sorted(manifest.parent.name for manifest in SHIPPED.glob(f"*/{MANIFEST}"))
