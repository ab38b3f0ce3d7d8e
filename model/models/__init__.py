"""What the models share, and a folder for each kind of model.

`base` has their base class. `closures` runs closures and forcings, and `terms` sums what they give.
`callbacks` follows a callback's changes, `dating` ties the clock to dates, and `streamfunction` is
an output of both ocean models. `hydrostatic`, `shallow_water` and `spectral` do not import each
other. All may import every other folder of the package except `io`.
"""
