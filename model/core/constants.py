"""The day, and the Earth as the standard test cases have it."""

DAY = 86400.0  # s
EARTH_RADIUS = 6.37122e6  # m
EARTH_GRAVITY = 9.80616  # m s-2
EARTH_ROTATION = 7.292e-5  # s-1
