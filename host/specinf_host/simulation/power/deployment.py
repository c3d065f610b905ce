"""A site and the parts that are put there."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from specinf_host.errors import UserError
from specinf_host.inputs.link_trace import LinkTrace
from specinf_host.inputs.trace import Trace
from specinf_host.simulation.power.costs import Costs, check_parts
from specinf_host.simulation.power.profile import Profile
from specinf_host.simulation.power.starter import StarterSupply
from specinf_host.simulation.power.supply import Supply

MAX_SCENES = 40_000_000  # over a year at one a second
SHORT_TRACE_S = 2 * 3600
SHORT_PERIOD_S = 1.0
LEAST_SPANS = 1200  # the supply notes its store at the end of each, which is what a report plots
SMALLEST_PANEL_CM2 = 0.1
LARGEST_PANEL_CM2 = 1000
LARGEST_CAPACITOR_F = 100
BOOT_MARGIN = 1.25
STOCK_VALUES = (1.0, 1.5, 2.2, 3.3, 4.7, 6.8)  # in each decade


@dataclass(frozen=True)
class Deployment:
    trace: Trace
    profile: Profile
    period_s: float
    capacitor_f: float
    panel_cm2: float  # for a trace of power, which needs no panel, how many such harvesters there are
    link: LinkTrace | None = None
    cost_factor: float = 1.0  # what the board really draws, against the profile that its gate is given
    start_volts: float = 0
    starter: bool = False  # whether a watching node has the profile's starter beside its capacitor

    def __post_init__(self) -> None:
        check_parts(self.capacitor_f, self.period_s)
        if not 0 < self.panel_cm2 <= 1e6:
            raise UserError(f"a panel of {self.panel_cm2:g} cm2 is out of range: give above 0 and up to 1e6")
        if self.scenes > MAX_SCENES:
            raise UserError(
                f"{self.trace.name} lasts {self.trace.duration_s / 86400:,.0f} days, which makes over "
                f"{MAX_SCENES:,} scenes: check its unit of time, or give a longer --period"
            )

    @classmethod
    def at(
        cls,
        trace: Trace,
        board: str | Path = "reference",
        period_s: float | None = None,
        capacitor_f: float | None = None,
        panel_cm2: float | None = None,
        link: LinkTrace | None = None,
    ) -> "Deployment":
        """What is not given is the profile's, but a short trace gets parts that make something of it."""
        profile = Profile.load(board)
        if trace.duration_s < SHORT_TRACE_S:
            profile = replace(profile, period_s=SHORT_PERIOD_S, capacitor_f=least_capacitor_f(profile))
        panel_cm2 = profile.panel_cm2 if panel_cm2 is None else panel_cm2
        return cls(
            trace,
            profile,
            profile.period_s if period_s is None else round(period_s, 3) or period_s,
            profile.capacitor_f if capacitor_f is None else capacitor_f,
            panel_cm2 if trace.is_light else 1,
            link and link.scaled(profile.link_bytes_per_s),
        )

    @property
    def scenes(self) -> int:
        return math.ceil(self.trace.duration_s / self.period_s - 1e-6)

    @cached_property
    def true_costs(self) -> Costs:
        return Costs(self.profile.costing(self.cost_factor))

    def charged(self) -> "Deployment":
        """With a capacitor that was filled before the node was put up."""
        return replace(self, start_volts=self.profile.full_volts)

    def parts(self) -> dict[str, float | None]:
        """As `--json` gives them."""
        panel_cm2 = self.panel_cm2 if self.trace.is_light else None
        starter = {"starter_f": self.profile.starter_f} if self.starter else {}
        return {"panel_cm2": panel_cm2, "capacitor_f": self.capacitor_f, "period_s": self.period_s, **starter}

    def carry(self, start_s: float, count: int) -> float:
        """When the link has carried a packet."""
        return self.link.finish_s(start_s, count) if self.link else start_s

    def supply(self) -> Supply:
        trace = self.trace.refined(LEAST_SPANS)
        watts = trace.watts(self.panel_cm2, self.profile.panel_efficiency, self.profile.lux_per_w_m2)
        kind = StarterSupply if self.starter else Supply
        return kind(self.true_costs.profile, self.capacitor_f, trace.times_s, watts, self.start_volts)


def stock_values(least: float, most: float) -> list[float]:
    """The sizes in which capacitors are sold, from the first that is `least` or more."""
    decades = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    values = (float(f"{value}e{decade}") for decade in decades for value in STOCK_VALUES)
    return [value for value in values if least <= value <= most]


def least_capacitor_f(profile: Profile) -> float:
    """The smallest stock capacitor that carries a boot between switching on and browning out."""
    costs = Costs(profile)
    least_f = 2 * BOOT_MARGIN * costs.boot_j / (profile.on_volts**2 - costs.floor_volts**2)
    return stock_values(least_f, 10 * least_f)[0]


def capacitors_up_to(profile: Profile, most_f: float = LARGEST_CAPACITOR_F) -> list[float]:
    """Every other stock size, from the least that boots the board."""
    sizes_f = stock_values(min(least_capacitor_f(profile), most_f), most_f)
    return sorted(
        {size_f for size_f in sizes_f if f"{size_f:e}"[:3] in ("1.0", "2.2", "4.7")} | {most_f, *sizes_f[:1]}
    )


def panels_up_to(largest: Deployment) -> list[float]:
    if not largest.trace.is_light:
        return [largest.panel_cm2]
    return sorted(
        {*stock_values(min(SMALLEST_PANEL_CM2, largest.panel_cm2), largest.panel_cm2), largest.panel_cm2}
    )
