"""`optimisation` tunes the controls of experiments by L-BFGS, and finds their errors.

Start at `tuning`, which has `tune`. `problem` presents the cost as a function of one vector, and
sums it over `cases`. `lbfgs` searches, and `history` and `fits` make the result. `uncertainty`
finds the errors, with the linear algebra of `posterior`, and `predictions` carries them further.

It may import `core`, `objectives`, `experiment` and `results`.
"""
