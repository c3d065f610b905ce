"""How one level is coded and shown."""

from dataclasses import astuple, dataclass, field
from typing import Any

import numpy as np

from specinf_host.codec.restoration import Restorer
from specinf_host.codec.schedule import LayerSchedule
from specinf_host.model.frontend import Level


@dataclass(frozen=True, eq=False)
class LevelPlan:
    level: Level
    schedule: LayerSchedule
    priors: np.ndarray  # of each pass
    expected_bytes: list[float] = field(default_factory=list)  # of each layer
    restorers: list[Restorer] = field(default_factory=list)  # for each layer, if frames are coded alone

    def __post_init__(self) -> None:
        if len(self.priors) != len(self.schedule.passes.plane):
            raise ValueError("its priors are not those of its passes")

    def without_last_layer(self) -> "LevelPlan":
        schedule = LayerSchedule(self.schedule.planes[:-1], self.schedule.predicted)
        priors = self.priors[: schedule.layers[-1].stop]
        return LevelPlan(self.level, schedule, priors, self.expected_bytes[:-1], self.restorers[:-1])

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "LevelPlan":
        planes = np.array([[int(digit, 16) for digit in layer] for layer in fields["planes"]], np.int16)
        return cls(
            Level(*fields["level"]),
            LayerSchedule(planes, fields["predicted"]),
            np.array(list(bytes.fromhex(fields["priors"])), int),
            fields["expected_bytes"],
            [Restorer(it["edge"], np.array(it["weights"])) for it in fields["restorers"]],
        )

    def fields(self) -> dict[str, Any]:
        return {
            "level": astuple(self.level),
            "expected_bytes": self.expected_bytes,
            "planes": ["".join(f"{plane:x}" for plane in layer) for layer in self.schedule.planes],
            "predicted": self.schedule.predicted,
            "priors": bytes(self.priors.tolist()).hex(),
            "restorers": [{"edge": it.edge, "weights": it.weights.tolist()} for it in self.restorers],
        }
