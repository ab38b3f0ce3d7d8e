"""The logger on which readers and regridding report their choices."""

from __future__ import annotations

import logging

log = logging.getLogger("undertow")
