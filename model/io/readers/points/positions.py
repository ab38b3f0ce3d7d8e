"""The columns that say where an observation was made: its position and its height."""

from __future__ import annotations

import re

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.errors import InputFileError
from undertow.model.core.logs import log
from undertow.model.core.types import Floats
from undertow.model.io.readers.missing_values import mask_fill_values
from undertow.model.regridding import units
from undertow.model.regridding.axes import depth_at_pressure

from .columns import Column
from .roles import Table, guess_role

_MINUTES_AND_SECONDS = r"(?:(\d+(?:[.,]\d+)?)['\u2032]\s*(?:(\d+(?:[.,]\d+)?)\")?)?"
_AIR_PRESSURES = 850, 1100  # hPa, at sea level


def read_positions(table: Table) -> tuple[Floats, Floats, bool]:
    """Return the longitudes and latitudes in degrees, or x and y in metres, and which they are."""
    roles = ("x", "y") if "x" in table.chosen or not table.with_role("lon") else ("lon", "lat")
    x, y = map(table.find, roles)
    if not (x and y):
        raise InputFileError(
            f"{table.path} has no longitude and latitude, or x and y, beside its values; name them "
            "with columns={'lon': ..., 'lat': ...}, or give position=(lon, lat)"
        )
    table.used |= {x: roles[0], y: roles[1]}
    table.flagged = table.flagged | table.is_bad(x) | table.is_bad(y)
    if roles[0] == "lon" or guess_role(x) == "lon" or re.match("deg|°", x.units, re.I):
        return _parse_angles(table, x, "ew", 720), _parse_angles(table, y, "ns", 90), True
    east, north = (table.numbers(column) * _metres_in(column) for column in (x, y))
    return east, north, False


def _metres_in(column: Column) -> float:
    if (scale := units.factor(units.normalise(column.units) or "m", "m")) is None:
        raise InputFileError(f"{column.label} is in {column.units}, which is not a length")
    return scale


def _parse_angles(table: Table, column: Column, hemispheres: str, limit: float) -> Floats:
    """Parse angles such as -40.5, 40.5W and 40°30'W. The second hemisphere is negative."""
    stated = re.sub(r"deg(rees?)?|decimal|[\W_]", "", column.units.lower())
    is_reversed = stated in (hemispheres[1], {"w": "west", "s": "south"}[hemispheres[1]])
    sign: Floats | float = -1.0 if is_reversed else 1.0
    if column.is_text and re.search(f"(?i)[°{hemispheres}]", column.text):
        pattern = rf"(.*?)\s*(?:°\s*{_MINUTES_AND_SECONDS})?\s*([{hemispheres}])?"
        parts = re.findall(f"(?im)^{pattern}$".replace(r"\s", " "), column.text)
        degrees, minutes, seconds, sides = zip(*parts, strict=True)
        angles = table.numbers(column.with_cells(degrees), True)
        for cells, size in ((minutes, 60), (seconds, 3600)):
            fractions = np.array([cell.replace(",", ".") or "0" for cell in cells], float) / size
            angles += np.copysign(fractions, angles)
        letters = np.char.lower(sides)
        if (is_double := (letters == hemispheres[1]) & (angles < 0)).any():
            raise column.cell_error(int(is_double.argmax()), "with both a sign and a hemisphere")
        sign = np.where(letters == "", sign, np.where(letters == hemispheres[1], -1.0, 1.0))
    else:
        angles = table.numbers(column, True)
    for other in table.with_role(None):
        # Minutes and hemispheres may have columns of their own.
        if part := re.fullmatch(rf"{column.name[:3]}\w* ?(min|sec)\w*", other.name):
            fractions = table.numbers(other, True) / (60 if part[1] == "min" else 3600)
            angles += np.copysign(fractions, angles)
        elif other.sample and {*map(str.lower, other.sample)} <= {*hemispheres}:
            is_beside = 0 < table.columns.index(other) - table.columns.index(column) <= 3
            if not is_beside or not re.search("^$|hem|^(n|e) ?[sw]?$|^l(at|on)", other.name):
                continue
            is_negative = np.char.lower(other.cells) == hemispheres[1]
            sign = np.where(is_negative & (angles > 0), -1.0, 1.0)
        else:
            continue
        table.used[other] = str(table.role(column))
    if stated.startswith("rad"):
        angles = np.degrees(angles)
    if np.any(np.abs(angles) > limit):
        angles = mask_fill_values(angles, column.label)
    if (beyond := np.abs(angles) > limit).any():
        raise column.cell_error(int(beyond.argmax()), f"which is beyond {limit} degrees")
    return sign * angles


def read_heights(table: Table, value: Column, latitude: Floats | float) -> Floats | float:
    """Return heights in metres from a depth, a pressure or the value's heading, or else 0."""
    depth, pressure = table.find("z"), table.find("pressure")
    if "z" in table.chosen and "pressure" not in table.chosen:
        pressure = None
    elif "pressure" in table.chosen and table.chosen["pressure"] is not None:
        depth = None
    if pressure and "pressure" not in table.chosen and _is_air_pressure(table, pressure):
        table.assign(pressure, "unused")
        pressure = None
    found = {
        column: depths
        for column in (depth, pressure)
        if column and not np.isnan(depths := _read_depths(table, column, latitude)).all()
    }
    if depth and pressure and len(found) == 2:
        if (np.abs(found[depth] - found[pressure]) > 5 + 0.05 * found[pressure]).any():
            # In a bottle file, DEPTH is that of the sea floor.
            if not pressure.name.startswith("ctd"):
                warn(
                    f"{depth.label} disagrees with `{pressure.heading}`, and is taken as the sea "
                    f"floor. If it is the sample's, pass columns={{'z': {depth.heading!r}}}"
                )
            table.assign(depth, "unused")
            del found[depth]
        else:
            found[depth] = np.where(np.isnan(found[depth]), found[pressure], found[depth])
    table.used |= {column: str(table.role(column)) for column in found}
    for column, depths in found.items():
        is_surface = re.fullmatch("ss[tsh]|sea surface .*", value.name) and np.nanmax(depths) > 100
        if is_surface and not {"z", "pressure"} & table.chosen.keys():
            warn(
                f"{column.label} is taken as the depth of `{value.heading}`. If it is that of the "
                "sea floor, pass columns={'z': None}"
            )
        return 0 - depths
    stated = re.search(r"(?<![\d.])(\d+(\.\d+)?)[ _]?m\b(?![-/^\d]| s)", value.heading)
    if stated and not re.search("wind|air|^[uv]", value.name):
        log.info("taking the depth of %s from its heading", value.label)
        return 0 - float(stated[1])
    return 0.0


def _is_air_pressure(table: Table, column: Column) -> bool:
    """Tell the air's pressure from the sea's, by the attributes, the units and then the values."""
    decibars = units.factor(column.units, "dbar")
    if decibars == 1 or column.attributes.get("standard_name") or not column.sample:
        return False
    values = mask_fill_values(table.numbers(column), column.label) * 100 * (decibars or 0.01)
    is_air = not ((values < _AIR_PRESSURES[0]) | (values > _AIR_PRESSURES[1])).any()
    if is_air and not decibars and not column.name.startswith("ctd"):
        raise InputFileError(
            f"{column.label} has no units, and could be of the air or of the sea. Pass columns="
            f"{{'pressure': {column.heading!r}}} for decibars, or {{'pressure': None}} to ignore it"
        )
    if decibars and not is_air:
        warn(f"{column.label} is in {column.units}, but is taken as sea pressure by its values")
    return is_air and bool(decibars)


def _read_depths(table: Table, column: Column, latitude: Floats | float) -> Floats:
    depths, is_bad = table.measured(column)
    table.flagged = table.flagged | is_bad
    depths = mask_fill_values(depths, column.label) if (np.abs(depths) > 11500).any() else depths
    if (depths > 0).any():  # depths are positive here, so -999 is a fill value
        depths[np.isin(np.ceil(depths), (-99, -999, -9999)) | np.isin(depths, (9999, 9999.9))] = (
            np.nan
        )
    text = units.normalise(column.units) or ("m" if table.role(column) == "z" else "dbar")
    if scale := units.factor(text, "dbar"):
        return depth_at_pressure(np.abs(depths) * scale, latitude)
    if (scale := units.factor(text, "m")) is None:
        raise InputFileError(f"{column.label} is in {column.units}, and not in metres or decibars")
    if str(column.attributes.get("positive")).lower() == "up" and column.name != "depth":
        return np.maximum(-depths * scale, 0)  # An instrument above the sea counts as on it.
    if (depths > 2).any() and (depths < -2).any():
        warn(f"{column.label} has both signs, but all its values are taken as under the surface")
    return np.abs(depths) * scale


def station_rows(table: Table, x: Floats) -> np.typing.NDArray[np.intp]:
    """Return, for each row, the row that has its position and time.

    As in ODV's tables, those may be given only on the first row of a station.
    """
    rows = np.arange(x.size)
    labels = [c for c in table.with_role("label") if re.search("station|cast", c.name)]
    if not (labels and np.isnan(x).any() and {"z", "pressure"} & {*table.used.values()}):
        return rows
    firsts = np.maximum.accumulate(np.where(np.isnan(x), 0, rows))
    for names in (np.array(label.cells) for label in labels):
        firsts = np.where((names == "") | (names == names[firsts]), firsts, rows)
    # A station without a position must not take that of the one before it.
    return np.maximum.accumulate(firsts)
