"""A board's power profile: what it and its harvesting parts draw. docs/sizing.md describes the file."""

import math
import tomllib
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import specinf_boards
from specinf_host.errors import UserError

FORMAT = 1
SHIPPED = Path(specinf_boards.__file__).parent / "profiles"
BASES = ("measured", "datasheet", "assumed")
MAX_VOLTS = 5.5  # the gate's integers hold the square of this in millivolts
MAY_BE_ZERO = (
    *("warm_up_ms", "connect_ms", "capture_instructions", "quiescent_ua", "cold_volts"),
    *("leak_ua_per_f", "series_ohms", "starter_f", "detector_ua"),
)

Curve = tuple[tuple[float, float], ...]  # milliwatts and efficiency


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    sources: dict[str, tuple[str, str]]  # each figure's basis and source

    period_s: float
    capacitor_f: float
    panel_cm2: float

    active_mw: float
    mips: float
    boot_ms: float
    warm_up_ms: float
    capture_ms: float
    capture_mw: float
    connect_ms: float
    send_mw: float
    link_bytes_per_s: float
    round_trip_ms: float
    listen_mw: float
    light_sleep_mw: float
    deep_sleep_mw: float

    boost_efficiency: Curve
    buck_efficiency: Curve
    quiescent_ua: float
    cold_volts: float
    cold_efficiency: float
    on_volts: float
    off_volts: float
    full_volts: float

    leak_ua_per_f: float
    series_ohms: float

    panel_efficiency: float
    lux_per_w_m2: float

    broadcast_ms: float = 36  # three advertising events
    broadcast_mw: float = 0  # 0 for as much as `send_mw`
    write_bytes_per_s: float = 100_000  # to flash, at `active_mw`; an erase counts as 4,096 bytes
    capture_instructions: float = 0  # of the drivers, in a turn that captures, beyond `capture_mw`
    starter_f: float = 0  # a small capacitor that may start a watching node; 0 if the board takes none
    join_volts: float = 0  # above which the main capacitor is joined to it
    detector_ua: float = 0  # of the switch between them
    trigger_pin: str = "PIN"  # for `flash --trigger`; empty if no pin can end the board's deep sleep

    @classmethod
    def load(cls, name: str | Path) -> "Profile":
        """Open a shipped profile by its board's name, or a TOML file."""
        figures, sources = _read(name)
        missing = [key for key in _FIGURES if key not in figures and not hasattr(cls, key)]
        if missing:
            raise UserError(f'{name} lacks {", ".join(missing)}: add them, or based_on = "reference"')
        profile = cls(Path(name).stem, sources=sources, **figures)
        if not profile.cold_volts < profile.off_volts < profile.on_volts <= profile.full_volts <= MAX_VOLTS:
            raise UserError(f"{name}: make cold_volts < off_volts < on_volts <= full_volts <= {MAX_VOLTS}")
        if not profile.on_volts < profile.join_volts < profile.full_volts:
            profile = replace(profile, starter_f=0)  # it could not work between such thresholds
        peak_amps = profile.peak_mw / 1000 / profile.off_volts / profile.buck_efficiency[-1][1]
        if peak_amps * profile.series_ohms >= profile.on_volts - profile.off_volts:
            raise UserError(f"{name}: the drop across series_ohms would brown out every boot: lower it")
        return profile

    @property
    def peak_mw(self) -> float:
        return max(self.active_mw, self.capture_mw, self.send_mw)

    def takes_starter(self, capacitor_f: float) -> bool:
        """A capacitor that is not much larger than the starter is not worth the extra parts."""
        return 0 < 4 * self.starter_f < capacitor_f

    def with_detector(self) -> "Profile":
        return replace(self, quiescent_ua=self.quiescent_ua + self.detector_ua)

    def costing(self, factor: float) -> "Profile":
        """The profile of a board that draws `factor` times what this one says."""
        draws: dict[str, Any] = {key: getattr(self, key) * factor for key in _FIGURES if key.endswith("_mw")}
        return replace(self, **draws)


_FIGURES = [field.name for field in fields(Profile) if field.type in (float, Curve)]


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def _read(name: str | Path) -> tuple[dict[str, Any], dict[str, tuple[str, str]]]:
    path = SHIPPED / f"{name}.toml" if name in shipped_names() else Path(name)
    if not path.is_file():
        raise UserError(
            f"no board called {name}: give a profile's file or one of {', '.join(shipped_names())}"
        )
    try:
        entries = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not TOML in UTF-8 ({error}): mend it") from None
    if entries.pop("format", FORMAT) != FORMAT:
        raise UserError(f"{path} is not of format = {FORMAT}: mend it, or upgrade specinf")
    base = entries.pop("based_on", None)
    if base is not None and base not in shipped_names():
        raise UserError(f"{path}: based_on must be one of {', '.join(shipped_names())}")
    figures, sources = _read(base) if base else ({}, {})
    figures["title"] = str(entries.pop("title", path.stem))
    if "trigger_pin" in entries:
        figures["trigger_pin"] = str(entries.pop("trigger_pin"))
    for section in ("board", "converter", "capacitor", "harvester"):
        if isinstance(entries.get(section), dict):
            entries |= entries.pop(section)
    for key, entry in entries.items():
        if key not in _FIGURES:
            raise UserError(f"{path}: {key} is not a key of a profile; docs/sizing.md lists them")
        entry = entry if isinstance(entry, dict) else {"value": entry}
        basis = entry.get("basis", "assumed")
        if basis not in BASES:
            raise UserError(f"{path}: the basis of {key} must be one of {', '.join(BASES)}")
        figures[key] = _checked(key, entry.get("value"), path)
        sources[key] = basis, str(entry.get("source", ""))
    return figures, sources


def _checked(key: str, value: Any, path: Path) -> float | Curve:
    def number(value: Any, most: float = math.inf) -> float:
        if type(value) in (int, float) and (0 < value < most or value == most == 1):
            return float(value)
        if value == 0 and key in MAY_BE_ZERO:
            return 0.0
        raise UserError(f"{path}: {key} has {value!r}: give a number above 0{' and up to 1' * (most == 1)}")

    if key not in ("boost_efficiency", "buck_efficiency"):
        return number(value, 1 if key.endswith("efficiency") else math.inf)
    points = value if isinstance(value, list) else [[1, value]]
    if not points or not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise UserError(f"{path}: give {key} as a fraction, or as a list of [milliwatts, fraction]")
    return tuple(sorted((number(milliwatts), number(share, 1)) for milliwatts, share in points))
