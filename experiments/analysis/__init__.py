"""Sensitivities and singular vectors, the check of a gradient, and the attribution of changes in J.

`sensitivities` has `sensitivity`, for which `probes` records the adjoint by lag, `ensembles`
averages over windows, and `drift` and `noise` find causes for a warning. `differences` has `check`,
`attribution` has `attribute`, and `singular` has `singular_vectors`.

It may import `core`, `objectives`, `experiment` and `results`.
"""
