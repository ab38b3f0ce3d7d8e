"""The base class of all models, the handling of callbacks' changes, and a folder for each kind.

`base` comes first, then `callbacks`, then `hydrostatic`, `shallow_water` and `spectral`, which do
not import each other. All may import every other folder of the package except `io`.
"""
