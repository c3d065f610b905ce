"""Sunlight from weather services. pvlib reads EPW, TMY3, NSRDB and PVGIS files; the rest are tables."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from specinf_host.errors import UserError
from specinf_host.inputs.dates import HOUR_S, joined_years, seconds_of

# How each kind of file starts.
_SIGNATURES = {
    "EPW": r"LOCATION\b",
    "TMY3": r".*\nDate \(MM/DD/YYYY\),Time \(HH:MM\),",
    "NSRDB": r"Source,Location ID,",
    "PVGIS typical year": r'Latitude \(decimal(.*\n){3,4}month,year|\{\s*"inputs"(?s:.*)"tmy_hourly"',
    "PVGIS hourly": r'Latitude \(decimal degrees\):|\{\s*"inputs"',
}
_SIGNATURE_CHARACTERS = 20_000
_EPW_MISSING = 9999
_PARTS_ON_A_PLANE = ["poa_direct", "poa_sky_diffuse", "poa_ground_diffuse"]
_DEGREES_AN_HOUR = 15
# Open-Meteo and PVGIS put other tables, or a legend, around the one with the sunlight.
_SECTION = (
    r"(?sm)(?:latitude,longitude,|location_id,|Latitude \(decimal).*?"
    r"^([^\n]*(?:\(W/m²\)|,G\w?\(\w\)).*?)(?:\n\n(?:time,|location_id,|[A-Z][\w()]*:)|\Z)"
)
# The site, in the headers of those two services that give plain tables.
_OPEN_METEO = re.compile(
    r"(?:location_id\W)?latitude\Wlongitude\W.*\n"
    r".*?[,;\t](?P<longitude>[-\d.]+)[,;\t][^,;\t]*[,;\t](?P<offset_s>-?\d+)[,;\t](?P<zone>[A-Za-z][\w/]*)"
)
_NASA_IN_UTC = re.compile(r"(?is)-BEGIN HEADER-.* in UTC.*?longitude:? +([-\d.]+)")


def weather_kind(text: str) -> str | None:
    start = text[:_SIGNATURE_CHARACTERS]
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), None)


def sunlight_table(text: str) -> str:
    """The text without a service's other tables, and with every line in its place."""
    found = re.match(_SECTION, text)
    return "\n" * text.count("\n", 0, found.start(1)) + found[1] if found else text


def on_site_clock(
    text: str, column: str, times_s: np.ndarray, offset_s: float | None
) -> tuple[np.ndarray, float | None]:
    """The start of each row's span, and the clock's offset from UTC, as a service's header implies them."""
    start, longitude = text[:_SIGNATURE_CHARACTERS], None
    if site := _OPEN_METEO.match(start):
        if "(W/m²)" in column and "_instant" not in column:  # the mean of the step before the row's time
            times_s = times_s - np.median(np.abs(np.diff(times_s)))
        if offset_s is None and site["zone"] not in ("GMT", "UTC"):
            return times_s, int(site["offset_s"])
        longitude = site["longitude"]
    elif site := _NASA_IN_UTC.match(start):
        longitude = site[1]
    if longitude is None or offset_s is not None:
        return times_s, offset_s
    offset_s = _zone_s(float(longitude))
    return times_s + offset_s, offset_s


def _zone_s(longitude: float) -> int:
    return HOUR_S * round(longitude / _DEGREES_AN_HOUR)


def read_weather(path: Path, text: str, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The start of each row's span, in seconds on the site's clock, and the irradiance in W/m2."""
    try:
        rows, later_s = _rows(text, kind)
        sunlight = rows.get("ghi", rows.get("poa_global"))
        if sunlight is None:
            sunlight = rows[_PARTS_ON_A_PLANE].sum(axis=1, skipna=False)
        times_s = joined_years(seconds_of(rows.index.tz_localize(None).to_series())) + later_s
        return times_s, sunlight.where(sunlight < _EPW_MISSING).to_numpy(float)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} starts as {kind} files do, but its sunlight cannot be read ({str(error)[:80]}): "
            "download it again with its irradiance, and leave it unchanged"
        ) from None


def _rows(text: str, kind: str) -> tuple[pd.DataFrame, float]:
    """The rows, and the seconds to add to their times."""
    from pvlib import iotools  # it takes a second

    file = io.StringIO(re.sub(r"(?m)^[, ]*\n", "", text))  # without a spreadsheet's empty rows
    form = "json" if text.startswith("{") else "csv"
    match kind:
        case "EPW":
            return iotools.read_epw(file)[0], 0
        case "TMY3":
            rows = iotools.read_tmy3(file)[0]
            # It gives the end of each hour, and pvlib ends a leap year's 28 February on 1 March.
            starts = rows.index - pd.Timedelta(hours=1)
            return rows.set_axis(
                starts.where(starts.strftime("%m%d") != "0229", starts - pd.Timedelta(days=1))
            ), 0
        case "NSRDB":
            rows, site = iotools.read_nsrdb_psm4(file)
            return rows, HOUR_S * (site["Local Time Zone"] - site["Time Zone"])
        case "PVGIS typical year":
            rows, site = iotools.read_pvgis_tmy(io.BytesIO(text.encode()), form)
        case _:
            rows, site = iotools.read_pvgis_hourly(io.StringIO(text), form)
    longitude = site["inputs"].get("location", site["inputs"])["longitude"]
    return rows, _zone_s(longitude)  # PVGIS keeps to UTC
