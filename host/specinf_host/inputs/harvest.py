"""Finds the rows and the column of a table that hold light or power, and their unit."""

import re
import unicodedata
from dataclasses import dataclass, replace

import numpy as np

from specinf_host.errors import UserError
from specinf_host.inputs.tables import Table, named, words

MAX_IRRADIANCE = 3000  # W/m2: twice the sun's above the air
QUANTITIES = ("W", "W/m2", "lux", "V")  # in the order in which a column is preferred

# As loggers mark it.
NO_READING = (-99.9, -99.99, -999, -999.9, -999.99, -6999, -7999, -9999, -9999.9, -99999)

_SENSOR_COLUMNS = (
    "entity id",
    "entity",
    "sensor",
    "sensor id",
    "device",
    "device id",
    "location id",
    "field",
)
_GLOBAL_WORDS = {"ghi", "global", "gh", "shortwave", "allsky"}
_NASA_GLOBAL = "ALLSKY_SFC_SW_DWN"
_NASA_UNITS = {"(Wh/m^2)": 1.0, "(W/m^2)": 1.0, "(MJ/hr)": 1e6 / 3600}  # of hourly rows, in W/m2
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "μ": 1e-6, "micro": 1e-6, "n": 1e-9}
_BASES = {"w": "W", "watt": "W", "v": "V", "volt": "V", "a": "A", "amp": "A", "lux": "lux", "lx": "lux"}
_UNIT = re.compile(
    rf"(?<![^\W_])(?<!per[ _])(?<!/)({'|'.join(_PREFIXES)})[ _-]?({'|'.join(_BASES)})(?:(?<=[tp])s)?"
    r"(?:[\s_/·*]*(?:per[\s_])?(c?m)\^?[-−]?2)?\s*(?:$|[)\]])"
)


@dataclass(frozen=True)
class Unit:
    quantity: str
    scale: float

    @classmethod
    def named_in(cls, text: str) -> "Unit | None":
        """The unit that ends a column's name, such as "p_mpp_W" or "GHI (W/m^2)"."""
        text = text.partition("(LGR S/N")[0]  # HOBO's loggers add their serial number
        found = _UNIT.search(unicodedata.normalize("NFKC", text).casefold())
        if found is None:
            return None
        prefix, base, length = found.groups()
        if length is None:
            return cls(_BASES[base], _PREFIXES[prefix])
        return (
            cls("W/m2", _PREFIXES[prefix] * (1e4 if length == "cm" else 1)) if _BASES[base] == "W" else None
        )


def of_one_sensor(table: Table, column: str | None, option: str) -> tuple[Table, str | None]:
    """Where a column says whose each row is, keep one sensor's. `column` is used up if it names that one."""
    whose = next(
        (at for at, name in enumerate(table.names) if " ".join(words(name)) in _SENSOR_COLUMNS), None
    )
    if whose is None or (table.is_numeric(whose) and "id" not in words(table.names[whose])):
        return table, column
    owners = table.cells[whose].ffill().fillna("").str.strip()
    sensors = owners.unique().tolist()
    found = named(column, sensors) if column else []
    if len(sensors) > 1 and len(found) != 1:
        choices = "; ".join(sensors[:12])
        raise UserError(f"{table.path} has rows of several entities: add {option} with one of: {choices}")
    sensor = sensors[found[0] if found else 0]
    # Home Assistant leaves units out, but keeps all illuminance in lux.
    is_lux = {"illuminance", "lux"} & set(words(sensor))
    names = [f"{name} (lux)" if is_lux and words(name) == ["state"] else name for name in table.names]
    is_used = found and (len(sensors) > 1 or not sensor.isdecimal())
    return replace(table.where(owners == sensor), names=names), None if is_used else column


def logs_changes(table: Table) -> bool:
    """Home Assistant's history has a row only when a state changes, so no pause in it is a gap."""
    return table.find("last changed") is not None


def read_values(
    table: Table, others: list[int], column: str | None, unit_name: str | None, load_ohms: float | None
) -> tuple[np.ndarray, str, int]:
    """The values, their quantity and their column."""
    units = {index: unit for index in others if (unit := _unit_of(table, index))}
    unit = Unit.named_in(unit_name) if unit_name else None
    if unit_name and (unit is None or unit.quantity not in QUANTITIES):
        raise UserError(f"--unit {unit_name} is unknown: give W, mW, uW, W/m2, uW/cm2, lux or V")
    index = (
        named_column(table, others, column, "--column")
        if column
        else _evident_column(table, others, units, unit)
    )
    unit = unit or units.get(index)
    if unit is None or unit.quantity not in QUANTITIES:
        raise UserError(
            f"{table.path} does not give a unit of power or light for {table.title(index)}: "
            "add --unit with one of W, mW, uW, W/m2, uW/cm2, lux, V"
        )
    values = table.numbers(index, gaps=True)
    values = np.where(np.isin(values, NO_READING), np.nan, values * unit.scale)
    if np.isnan(values).all():
        raise UserError(f"{table.path} has no values in {table.title(index)}: name another with --column")
    if unit.quantity == "W/m2" and (values > MAX_IRRADIANCE).any():
        raise table.error(int(np.nanargmax(values)), index, "is brighter than the sun: check it and its unit")
    if unit.quantity != "V":
        return values, unit.quantity, index
    if load_ohms:
        return values**2 / load_ohms, "W", index
    currents = [other for other in units if units[other].quantity == "A"]
    if len(currents) != 1:
        raise UserError(
            f"{table.path} has volts in {table.title(index)}: add --load-ohms, the resistance that they "
            "were measured across, or keep one column of current with its unit in the header"
        )
    return values * table.numbers(currents[0], gaps=True) * units[currents[0]].scale, "W", index


def _unit_of(table: Table, column: int) -> Unit | None:
    name = table.names[column]
    if name in ("G(h)", "G(i)"):  # PVGIS's
        return Unit("W/m2", 1)
    if name.upper() == _NASA_GLOBAL:  # NASA POWER gives units above the table
        legend = "".join(line for line in table.preamble if _NASA_GLOBAL in line)
        return next((Unit("W/m2", scale) for unit, scale in _NASA_UNITS.items() if unit in legend), None)
    return Unit.named_in(name)


def named_column(table: Table, others: list[int], column: str, option: str) -> int:
    """The one of `others` that a user means by a name, or by a number from 1."""
    if column.isdecimal():
        found = [int(column) - 1]
    else:
        found = [others[place] for place in named(column, [table.names[index] for index in others])]
        found = [index for index in found if Unit.named_in(table.names[index])] or found
    if len(found) != 1 or found[0] not in others:
        raise UserError(
            f"{option} {column} does not pick one column of values: give {_listed(table, others)}"
        )
    return found[0]


def _evident_column(table: Table, others: list[int], units: dict[int, Unit], unit: Unit | None) -> int:
    for quantity in [unit.quantity] if unit else QUANTITIES:
        fitting = [index for index in units if units[index].quantity == quantity]
        # Of a weather station's many irradiances, a flat panel receives the global horizontal.
        overall = [index for index in fitting if _GLOBAL_WORDS & set(words(table.names[index]))]
        if fitting:
            fitting = overall or fitting
            break
    else:
        fitting = [index for index in others if table.is_numeric(index)] or others
    if len(fitting) != 1:
        raise UserError(
            f"{table.path} does not show its harvest: add {'--unit, and ' * (not unit and not units)}"
            f"--column with {_listed(table, fitting)}"
        )
    return fitting[0]


def _listed(table: Table, columns: list[int]) -> str:
    choices = [f"{index + 1} {table.names[index]}".strip() for index in columns]
    return f"one of: {'; '.join(choices[:12])}{'; ...' * (len(choices) > 12)}"
