"""The barotropic, shallow-water and primitive-equation models, in spherical harmonics.

`one_layer` and `primitive_model` have the classes, `layer_equations` and `primitive_equations`
their tendencies, and `stepping` the step that they share.
It may import the modules of `models`, and every folder outside `models` except `io`.
"""
