"""What a site can teach, whether it comes from photographs or from a record."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from specinf_host.model import Model
from specinf_tools.training.watching.windows import Examples

SHIPPED_START = "visitors"
WINDOWS = 3400  # to learn from, times the square root of the examples
FEWEST_WINDOWS, MOST_WINDOWS = 12_000, 160_000


@dataclass(frozen=True)
class Material:
    classes: list[str]
    size: int  # photographs, or a record's windows and pictures
    learnt: Examples
    held: Examples  # later than those
    score: Callable[[Model], dict[str, str]]  # the card's sections, for a model that has not seen `held`
    origin: str  # a sentence for the card
    bursts: bool
    turns: int = 0  # quarter turns clockwise that make the views upright
    start: str = SHIPPED_START

    @property
    def epochs(self) -> float:
        return min(max(WINDOWS * math.sqrt(self.size), FEWEST_WINDOWS), MOST_WINDOWS) / self.size

    def fingerprint(self) -> list[object]:
        examples = self.learnt + self.held
        regions = [(region.box, region.label) for region in examples.subjects + examples.tracked]
        return [self.classes, self.bursts, regions, *examples.empty_views]
