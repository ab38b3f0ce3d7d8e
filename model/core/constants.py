"""The length of a day, and the Earth's constants as the standard shallow-water tests set them."""

#: The length of one day in seconds, as in `stop_time=30 * DAY`.
DAY = 86400.0
EARTH_RADIUS = 6.37122e6  # m
EARTH_GRAVITY = 9.80616  # m s-2
EARTH_ROTATION = 7.292e-5  # s-1
REFERENCE_PRESSURE = 1e5  # Pa, for potential temperature in the atmosphere
