"""The parts from which the plots are built. None of them is public.

`units` and `captions` write the labels, and `dimensions` finds and selects a field's axes. `canvas`
makes figures and titles, `scales` chooses colours, and `contours` overlays a second field. `plane`,
`projections` and `transects` hold the geometry of maps and of lines across them.
"""
