"""The functions that take a derivative, and the time loop to use inside them.

`functional` has `grad`, `value_and_grad`, `vjp`, `jvp` and `hvp`, in the style of JAX, and
`nesting` lets one run inside another. `inplace` has `autodiff`, in the style of Enzyme. `steps` has
the time loop. This folder may import any other folder of `ad` except `debug` and `bridges`.
"""
