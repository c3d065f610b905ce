"""What a replay means: whether the node will do, when it is off, what to change and what to buy."""

import shlex
from dataclasses import dataclass

import numpy as np

from specinf_host.model import SHIPPED, Model
from specinf_host.replay import wording
from specinf_host.simulation import spans
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.rig import SupplyHistory

INDOOR_LUX = 500
FULL_SUN_W_M2 = 1000
HARVESTER_MOST_W = 0.5  # what a BQ25570 takes in
SAG_VOLTS = 0.05  # that a capacitor's resistance may cost under the heaviest load
LEAST_SUPERCAPACITOR_F = 0.01
SWITCH_OHMS = 47  # between a starter and the main capacitor
MOST_OHMS = 1  # of any capacitor: a starter must give 80 mA to an empty main one without a brown-out


@dataclass(frozen=True)
class SiteVerdict:
    headline: str
    works: bool
    findings: list[str]
    advice: list[str]
    parts: list[tuple[str, str]]  # what to buy, each under its name

    def print(self, advice: bool = True) -> None:
        console = wording.console()
        console.print(self.headline, style="bold green" if self.works else "bold yellow")
        console.print("\n".join([*self.findings, *self.advice * advice]))


def print_parts(parts: list[tuple[str, str]]) -> None:
    console = wording.console()
    console.print("What to buy", style="bold")
    for name, text in parts:
        console.print(f"{name}: {text}")


def life(deployment: Deployment, history: SupplyHistory) -> str:
    """When the node starts, and when it is off."""
    trace, (first_s, *_), later_s = deployment.trace, history.off_s[:, 1], history.off_s[1:]
    if first_s >= trace.duration_s:
        return (
            f"It never starts: the capacitor reaches {history.volts.max():.1f} V, and the board needs "
            f"{deployment.profile.on_volts:g} V and the energy to boot."
        )
    start = (
        f"It starts at {wording.when(trace, first_s)}, after "
        f"{wording.duration(first_s)} of charging from empty"
    )
    if deployment.start_volts:
        start = "It starts at once"
    if not len(later_s):
        return f"{start}, and then never runs out of energy."
    from_s, until_s = later_s[np.diff(later_s).argmax()]
    until = f"to {wording.when(trace, until_s)}" if until_s < trace.duration_s else "until the trace ends"
    longest = f"from {wording.when(trace, from_s)} {until}"
    if len(later_s) == 1:
        return f"{start}. It is off {longest}."
    share = wording.percent(spans.total_s(later_s) / (trace.duration_s - first_s))
    return (
        f"{start}. It is then off {len(later_s):,} times, for {share} of the time; the longest is {longest}."
    )


def shopping_list(deployment: Deployment, model: Model, trigger: bool = False) -> list[tuple[str, str]]:
    profile = deployment.profile
    options = f"--period {deployment.period_s:g} --capacitor {deployment.capacitor_f:g}"
    if model.folder != SHIPPED / "visitors":
        name = model.folder.name if model.folder.parent == SHIPPED else str(model.folder)
        options += f" --model {shlex.quote(name)}"
    if trigger:
        options += f" --trigger {profile.trigger_pin}"
    parts = {
        "Board": f"{profile.title}, flashed with `{options}`",
        "Panel": _panel(deployment) if deployment.trace.is_light else "",
        "Capacitor": _capacitor(deployment, deployment.capacitor_f)
        + f". Charge it to {profile.full_volts:g} V before you put it up" * bool(deployment.start_volts),
        "Starter": _starter(deployment) if deployment.starter else "",
        "Harvester": _harvester(deployment),
        "Trigger": "a PIR sensor that idles at 1 µA, such as Panasonic's EKMB" * trigger,
        "Small parts": "resistors and a capacitor for reading the voltage, as `docs/builds.md` shows",
    }
    return [(name, text) for name, text in parts.items() if text]


def _panel(deployment: Deployment) -> str:
    profile = deployment.profile
    size = f"{deployment.panel_cm2:,g} cm² (about {10 * deployment.panel_cm2**0.5:.0f} mm square)"
    square_metres = deployment.panel_cm2 / 1e4 * profile.panel_efficiency
    if deployment.trace.quantity != "lux":
        rating = wording.with_prefix(square_metres * FULL_SUN_W_M2, "W")
        return f"a solar panel of {size}, rated {rating} in full sun"
    rating = wording.with_prefix(square_metres * INDOOR_LUX / profile.lux_per_w_m2, "W")
    return (
        f"an indoor solar cell of {size} that gives {rating} at {INDOOR_LUX} lux. "
        "Epishine's LEH3 of 50 by 50 mm gives 447 µW"
    )


def _capacitor(deployment: Deployment, capacitor_f: float) -> str:
    profile = deployment.profile
    most_ohms = min(MOST_OHMS, SAG_VOLTS * profile.off_volts / deployment.true_costs.watts(profile.peak_mw))
    return (
        f"a {'super' * (capacitor_f >= LEAST_SUPERCAPACITOR_F)}capacitor of "
        f"{wording.with_prefix(capacitor_f, 'F')} for {profile.full_volts + 0.5:g} V or more, "
        f"with a series resistance under {float(f'{most_ohms:.1g}'):g} Ω "
        f"and a leak of about {float(f'{profile.leak_ua_per_f * capacitor_f:.1g}'):g} µA"
    )


def _starter(deployment: Deployment) -> str:
    profile = deployment.profile
    return (
        f"{_capacitor(deployment, profile.starter_f)}; and a P-channel MOSFET, "
        f"{SWITCH_OHMS} Ω and a voltage detector of {profile.detector_ua:g} µA, which join the two "
        f"capacitors at {profile.join_volts:g} V. `docs/builds.md` shows how, but nobody has built it yet"
    )


def _harvester(deployment: Deployment) -> str:
    profile, peak_w = deployment.profile, deployment.supply().offered_w.max()
    chip = "a BQ25570 module"
    if peak_w > HARVESTER_MOST_W:
        chip = f"a charger for {wording.with_prefix(peak_w, 'W')}"
    return (
        f"{chip}, set to switch on at {profile.on_volts:g} V and off at {profile.off_volts:g} V, "
        f"and to stop charging at {profile.full_volts:g} V"
    )
