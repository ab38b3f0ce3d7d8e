"""`objectives` holds the objectives: the scalar J that is differentiated or minimised.

For a one-off objective, wrap a function of the model in `Measure`. A new kind of objective is a
subclass of `base.Objective`, decorated with `@dataclass(frozen=True, eq=False)`. It must provide:

- `labels(model)`, which returns its units and its default name;
- `diagnostic(model)`, which does any set-up once, such as finding cell weights, and returns a
  function from the running model to one number. That function must read the model that it is
  given, and compute with `Array` operations or kernels, so that it can be differentiated.

The base class adds the mean over `window`, the `name`, and sums and multiples. Override
`outlines(grid)` to mark the region on maps. If J is not a time mean, override
`tracker(simulation)` in place of `diagnostic`, as `Misfit` does. `regions.BoxMean` is a short
example to copy. Export a new objective from `undertow.experiments`.

Within the package, this folder imports only `core`.
"""
