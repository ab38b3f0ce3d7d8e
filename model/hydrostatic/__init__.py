"""The three-dimensional ocean: hydrostatic, Boussinesq, and with a linear free surface."""
