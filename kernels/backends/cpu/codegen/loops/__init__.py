"""Choosing the loops of a kernel before any code is written: its tiles, sweeps and vector width."""
