"""The figures, by kind. `undertow.experiments.plots` is their public face."""
