"""Readers of gridded fields.

`fields` has `read_field`, and `wind` builds on it. `layout` orders the axes and cuts out a region,
`masks` finds land, `relief` tells depth from elevation, `vectors` rotates to east and north, and
`lazy` defers the reading of a large variable.
"""
