"""A quick estimate of what many sets of parts would catch at a site, from their supply's."""

from collections.abc import Iterator, Sequence

import numpy as np

from specinf_host.inputs.timestamps import DAY_S
from specinf_host.simulation import spans
from specinf_host.simulation.power.costs import CALL_S, gate_costs
from specinf_host.simulation.power.deployment import Deployment
from specinf_host.simulation.power.estimate import Needs, SupplyEstimate
from specinf_host.simulation.watching.site import Site
from specinf_host.simulation.watching.views import Views
from specinf_node.energy.watching import EMPTY, OCCUPIED, USEFUL_MS, WatchGate

LOOKS_FOR_AN_ARRIVAL = 6  # with its leaving
LOOKS_FOR_A_FALSE_TRIGGER = 2
QUICK_LOOK_S = 0.5
PICTURE_BYTES = 2000
WEEK_S = 7 * DAY_S


class VisitEstimate:
    """The `choices` differ only in their parts."""

    def __init__(self, site: Site, views: Views, choices: Sequence[Deployment]) -> None:
        self._supply = SupplyEstimate(choices)
        edges_s = self._supply.edges_s
        costs, trigger, useful_s = choices[0].true_costs, site.conditions.trigger, USEFUL_MS / 1000

        stores = {(choice.capacitor_f, choice.starter): choice for choice in choices}
        rules = {store: _gate_rules(choice, views, trigger) for store, choice in stores.items()}
        reserve_j, empty_s, occupied_s = np.transpose([rules[c.capacitor_f, c.starter] for c in choices])
        region_j = costs.region_j + sum(views.kernels.STAGE_INSTRUCTIONS[-1][:2]) * costs.instruction_j
        self._sleep_w, self._look_j = costs.sleep_w(useful_s), costs.watch_j + costs.waking_j(useful_s)
        call_j = costs.connect_j * (not costs.reboots(useful_s))  # a boot has paid for its own

        def powers_w(look_j: float, longest_s: np.ndarray, useful_s: float) -> tuple[np.ndarray, np.ndarray]:
            shortest_s = np.maximum([choice.period_s for choice in choices], useful_s)
            least_w, most_w = (
                self._sleep_w + look_j / gap_s + call_j / np.maximum(gap_s, CALL_S)
                for gap_s in (np.maximum(longest_s, shortest_s), shortest_s)
            )
            return least_w, most_w

        self._needs = Needs(
            costs.boot_j + costs.start_j + 2 * (costs.watch_j + region_j),
            reserve_j,
            powers_w(self._look_j, empty_s, useful_s * trigger),
            powers_w(self._look_j + region_j, occupied_s, useful_s),
        )

        seen_s = site.visits_s[site.in_light]
        visible_s = np.diff(spans.covered_s(site.visible_s, edges_s))
        arrivals = np.histogram(seen_s[:, 0], edges_s)[0]
        false_triggers = site.conditions.false_triggers * trigger * edges_s[1] / DAY_S
        self._busy = visible_s / edges_s[1]
        quick_look_j = costs.watch_j + region_j + QUICK_LOOK_S * costs.sleep_w(QUICK_LOOK_S)
        picture_j = call_j + PICTURE_BYTES * costs.layer_byte_j
        self._events_j = arrivals * (self._look_j + LOOKS_FOR_AN_ARRIVAL * quick_look_j + picture_j)
        self._events_j += false_triggers * (LOOKS_FOR_A_FALSE_TRIGGER * self._look_j + call_j)
        # A visit is caught if the node is on for some of it, which its middle stands for.
        middles = np.histogram(seen_s.mean(axis=1), edges_s)[0]
        count, total_s = max(len(site.visits_s), 1), spans.total_s(site.occupied_s) or 1
        self._weights = np.stack([middles / count, visible_s / total_s, arrivals / count], 1)
        self._lengths_s = np.diff(seen_s)[:, 0] if len(seen_s) else np.ones(1)
        self._trigger_catches = trigger * (1 - site.conditions.trigger_misses)

    def totals(self) -> np.ndarray:
        """[caught, found or on for the arrival, parts]"""
        return sum(gains for gains, _ in self._steps())  # type: ignore[return-value]

    def hardest_week(self) -> tuple[float, float]:
        """Its start, and the voltage then. Of weeks that miss alike, that with the lowest voltage."""
        gains, volts = (np.array(column)[..., 0] for column in zip(*self._steps(), strict=True))
        edges_s = self._supply.edges_s
        hardship = (self._weights - gains).sum(axis=1) + 1e-3 * self._weights.sum(axis=1) / (volts + 1)
        first = int(np.convolve(hardship, np.ones(int(WEEK_S / edges_s[1]) + 1), "valid").argmax())
        return float(edges_s[first]), float(np.append(0, volts)[first])

    def _steps(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # What looks alone would catch and find, by the gap between them.
        gaps_s = np.geomspace(0.5, 4000, 40)
        lengths_s = np.quantile(self._lengths_s, np.linspace(0.01, 0.99, 50))[:, None]
        catches = np.minimum(lengths_s / gaps_s, 1).mean(axis=0)
        finds = (
            np.where(lengths_s < gaps_s, lengths_s**2 / gaps_s / 2, lengths_s - gaps_s / 2).sum(axis=0)
            / lengths_s.sum()
        )
        catches, finds = (1 - (1 - share) * (1 - self._trigger_catches) for share in (catches, finds))
        steps = self._supply.steps(self._needs, self._busy, self._events_j)
        for step, weights, events_j in zip(steps, self._weights, self._events_j, strict=True):
            if not weights.any():
                yield np.zeros((3, len(step.on))), step.volts
                continue
            looking_w = step.power_w - self._sleep_w - events_j / self._supply.edges_s[1]
            gap_s = self._look_j / np.maximum(looking_w, 1e-15)
            chances = np.interp(gap_s, gaps_s, catches), np.interp(gap_s, gaps_s, finds), np.ones_like(gap_s)
            yield weights[:, None] * step.on * chances, step.volts


def _gate_rules(deployment: Deployment, views: Views, trigger: bool) -> tuple[float, ...]:
    """The gate's own reserve, and its gaps at that level for an empty and an occupied scene."""
    table = gate_costs(deployment.profile, deployment.capacitor_f, 1)
    gate = WatchGate(views.kernels, 1000, table, trigger)
    # The gate counts on no more than a starter below the joining voltage, even if there is none.
    uncounted = (
        (table["join"] - table["floor"]) * (1 - 16 / table["starter_16ths"]) * (not deployment.starter)
    )
    gaps_s = (gate.routine_ms(gate.reserve, scene) / 1000 for scene in (EMPTY, OCCUPIED))
    return (gate.reserve + uncounted) * deployment.capacitor_f / 2e6, *gaps_s
