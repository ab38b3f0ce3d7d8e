"""`to_potential_temperature` converts the temperature that an instrument measures, by TEOS-10."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from undertow.kernels.extend import warn
from undertow.model.core.logs import log
from undertow.model.core.types import Floats

_STANDARD_SALINITY = 35.0


def to_potential_temperature(
    values: Floats, salinity: Floats | None, z: Any, latitude: Any, words: str, label: str
) -> Floats:
    """Return the potential temperature at the surface pressure, in °C.

    `words` describe the variable, and say if it is potential or conservative already. `salinity`
    is practical, and `z` is the height in m.
    """
    import gsw

    if re.search(r"potential|\bptemp|(?<!big)theta", words):
        log.info("%s is a potential temperature already", label)
        return values
    if salinity is None:
        warn(f"{label} has no salinity beside it, so its potential temperature is for 35 g/kg")
        salinity = np.full_like(values, _STANDARD_SALINITY)
    absolute = gsw.SR_from_SP(np.nan_to_num(salinity, nan=_STANDARD_SALINITY))
    if re.search("conservative|bigtheta", words):
        return np.asarray(gsw.pt_from_CT(absolute, values))
    log.info("converting %s from in-situ to potential temperature", label)
    return np.asarray(gsw.pt0_from_t(absolute, values, gsw.p_from_z(np.minimum(z, 0), latitude)))
