"""The parts from which the plots are built. None of them is public.

`units` and `captions` write the labels. `dimensions` finds and selects a field's axes, and
`reductions` cuts it down to what one figure can show. `canvas` makes figures and titles,
`ticks` marks their axes, `scales` chooses colours, and `contours` overlays a second field. `plane`,
`projections` and `transects` hold the geometry of maps and of lines across them. `terms` reads a
misfit from a tuning result.
"""
