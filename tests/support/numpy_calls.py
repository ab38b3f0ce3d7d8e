"""Random calls of every NumPy function that runs as launches, drawn by Hypothesis.

Each entry of `CALLS` takes a `Draw`, and returns a function and the shapes of its array arguments.
The function is applied alike to NumPy's arrays and to ours.
"""

import functools
import math
import operator

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

CALLS = {}
NEEDS_FLOATS = set()
WITH_NAN = set()


class Draw:
    def __init__(self, data):
        self.value = data.draw
        self.random = np.random.default_rng(data.draw(st.integers(0, 1000)))

    def one_of(self, *options):
        return self.value(st.sampled_from(options))

    def integer(self, low, high):
        return self.value(st.integers(low, high))

    def flag(self):
        return self.value(st.booleans())

    def shape(self, least=1, most=3, side=1):
        return self.value(
            hnp.array_shapes(min_dims=least, max_dims=most, min_side=side, max_side=5)
        )

    def long_shape(self):
        """A shape in which one axis may be long enough to be folded in stages."""
        shape = list(self.shape(0))
        if shape and self.flag():
            shape[self.axis(shape)] = self.one_of(257, 320, 700)
        return tuple(shape)

    def axis(self, shape):
        return self.integer(-len(shape), len(shape) - 1)

    def axes(self, shape):
        one = st.integers(-len(shape), len(shape) - 1) if shape else st.nothing()
        return self.value(one | st.none() | hnp.valid_tuple_axes(len(shape)))

    def broadcastable(self, count, **options):
        shapes = hnp.mutually_broadcastable_shapes(
            num_shapes=count, max_dims=3, max_side=4, **options
        )
        return self.value(shapes).input_shapes

    def indices(self, size, shape):
        return self.random.integers(-size, size, shape)

    def placed(self, arch, values):
        """The values as an `Array` with a halo, or as a view with permuted or stepped strides."""
        if not values.ndim or (kind := self.one_of("halo", "packed", "strided")) != "strided":
            return arch.array(values, halo=int(bool(values.ndim) and kind == "halo")), lambda a: a
        order = self.value(st.permutations(range(values.ndim)))
        key = tuple(slice(None, None, self.one_of(1, -1, 2)) for _ in order)
        base = np.ones([values.shape[n] * abs(key[n].step) for n in order], values.dtype)

        def view(a):
            return a.transpose(np.argsort(order))[key]

        view(base)[...] = values
        return arch.array(base), view


def calls(names, floats=False):
    """Enter a maker of calls for each name. It gets the NumPy function of that name first."""

    def enter(make):
        for name in names.split():
            try:
                function = operator.attrgetter(name.partition(":")[0])(np)
            except AttributeError:  # it came with a later NumPy
                continue
            CALLS[name] = functools.partial(make, function)
            NEEDS_FLOATS.update([name] * floats)
            WITH_NAN.update([name] * name.startswith("nan"))

    return enter


def given(function, *args, **options):
    return lambda *arrays: function(*arrays, *args, **options)


@calls(
    "sum mean max min amax amin ptp any all count_nonzero nansum nanmean nanmax nanmin average "
    "add.reduce maximum.reduce"
)
def _(f, d):
    return given(f, axis=d.axes(shape := d.long_shape()), keepdims=d.flag()), shape


@calls("prod nanprod multiply.reduce")
def _(f, d):
    return given(f, axis=d.axes(shape := d.shape(0, 2)), keepdims=d.flag()), shape


@calls("sum:where mean:where var:where max:where prod:where")
def _(f, d):
    shape = d.shape(1, 2)
    options = {"where": d.random.random(shape[-1]) < 0.7, "axis": d.axes(shape)}
    options |= {} if f in (np.mean, np.var) else {"initial": 1}
    return given(f, **options), shape


@calls("var std nanvar nanstd")
def _(f, d):
    options = {d.one_of("ddof", "correction"): d.one_of(0, 1), "keepdims": d.flag()}
    return given(f, axis=d.axes(shape := d.long_shape()), **options), shape


@calls("average:weights", floats=True)
def _(f, d):
    axis, keepdims, returned = d.axis(shape := d.shape()), d.flag(), d.flag()
    weights = d.one_of(shape, (shape[axis],))
    return lambda a, w: f(a, axis, abs(w), returned, keepdims=keepdims), shape, weights


@calls("argmax argmin")
def _(f, d):
    axis = d.one_of(None, d.axis(shape := d.shape()))
    return given(f, axis, keepdims=d.flag()), shape


@calls("linalg.vector_norm")
def _(f, d):
    order, shape = d.one_of(2, 1, 0, 3, -1.5, np.inf, -np.inf), d.shape()
    return given(f, axis=d.axes(shape) or None, keepdims=d.flag(), ord=order), shape


@calls("linalg.norm")
def _(f, d):
    shape = d.shape(2)
    axis = d.one_of(None, d.axis(shape), (0, -1), (-1, 0))
    order = None if axis is None else d.one_of(None, 1, -1, np.inf, -np.inf)
    return given(f, order, axis, d.flag()), shape


@calls("linalg.matrix_norm")
def _(f, d):
    return given(f, ord=d.one_of("fro", 1, -np.inf), keepdims=d.flag()), d.shape(2)


@calls("cumsum cumprod nancumsum nancumprod")
def _(f, d):
    return given(
        f, d.one_of(d.axis(shape := d.shape(1, 2 if "prod" in f.__name__ else 3)), None)
    ), shape


@calls("add.accumulate maximum.accumulate")
def _(f, d):
    return given(f, axis=d.axis(shape := d.shape())), shape


@calls("cumulative_sum cumulative_prod")
def _(f, d):
    return given(f, axis=d.axis(shape := d.shape()), include_initial=d.flag()), shape


@calls("diff")
def _(f, d):
    ends = d.one_of({}, {"prepend": 1}, {"prepend": 0.5, "append": 2})
    return given(f, d.integer(0, 2), d.axis(shape := d.shape()), **ends), shape


@calls("gradient", floats=True)
def _(f, d):
    shape, order = d.shape(side=3), d.one_of(1, 2)
    axis = d.axis(shape)
    if d.flag():
        return given(f, *d.one_of((), (0.3,)), axis=d.one_of(None, axis), edge_order=order), shape
    # A small step keeps the points in order, and none puts them on an even grid.
    even, step = np.arange(shape[axis], dtype=np.float32), d.one_of(0.125, 0)
    return lambda a, x: f(a, even + step * x, axis=axis, edge_order=order), shape, even.shape


@calls("trapezoid")
def _(f, d):
    axis = d.axis(shape := d.shape())
    if d.flag():
        return given(f, dx=0.5, axis=axis), shape
    return given(f, axis=axis), shape, d.one_of(shape, (shape[axis],))


@calls("interp", floats=True)
def _(f, d):
    nodes, options = np.linspace(-1, 1, d.integer(1, 6)), d.one_of({}, {"left": 3, "right": -2.0})
    if d.flag():
        shuffled = d.random.permutation(nodes)
        return lambda x, y: f(x, shuffled, y, period=2.3), d.shape(0), nodes.shape
    return lambda x, n, y: f(x, nodes + n / 16, y, **options), d.shape(0), nodes.shape, nodes.shape


@calls("searchsorted")
def _(f, d):
    side = d.one_of("left", "right")
    return lambda a, v: f(np.cumsum(abs(a)) - 3, v, side), d.shape(1, 1), d.shape(0)


@calls("roll")
def _(f, d):
    shape, shift = d.shape(), d.integer(-7, 7)
    return given(f, *d.one_of((shift, d.axis(shape)), (shift,), ((shift, 2), (0, -1)))), shape


@calls("pad")
def _(f, d):
    shape, mode = d.shape(), d.one_of("constant", "edge", "wrap", "reflect", "symmetric")
    widths = d.one_of(1, (0, 7), [(d.integer(0, 2), d.integer(0, 2)) for _ in shape])
    if mode == "constant" and d.flag():
        return lambda a, c: f(a, widths, constant_values=c), shape, d.one_of((), (len(shape), 2))
    return given(f, widths, mode), shape


@calls("concatenate append")
def _(f, d):
    axis = d.axis(shape := d.shape())
    other = list(shape)
    other[axis], axis = d.integer(0, 3), d.one_of(axis, None)
    join = given(f, axis) if f is np.append else lambda a, b: f([a, b, np.ones(shape, "f4")], axis)
    return join, shape, tuple(other)


@calls("stack")
def _(f, d):
    axis = d.axis((0, *(shape := d.shape(0))))
    return lambda a, b: f([a, b, a], axis), shape, shape


@calls("hstack vstack dstack column_stack")
def _(f, d):
    return lambda a, b: f((a, b)), (shape := d.shape(0)), shape


@calls("reshape")
def _(f, d):
    new = d.value(st.permutations([*(shape := d.shape(0)), 1]))
    new = d.one_of(new, (-1, new[0]), math.prod(new))
    return given(f, new, order=d.one_of("C", "F")), shape


@calls("transpose")
def _(f, d):
    return given(f, d.value(st.permutations(range(len(shape := d.shape()))))), shape


@calls("swapaxes moveaxis")
def _(f, d):
    return given(f, d.axis(shape := d.shape()), d.axis(shape)), shape


@calls("flip")
def _(f, d):
    return given(f, d.axes(shape := d.shape())), shape


@calls("expand_dims unstack")
def _(f, d):
    return given(f, axis=d.axis(shape := d.shape())), shape


@calls(
    "ravel squeeze copy real atleast_1d atleast_2d atleast_3d zeros_like ones_like round around "
    "shape ndim size iscomplexobj isrealobj conjugate signbit"
)
def _(f, d):
    return f, d.shape(0)


@calls("empty_like")
def _(f, d):
    return lambda a: (f(a).shape, f(a, bool).dtype == bool), d.shape(0)


@calls("result_type can_cast")
def _(f, d):
    return lambda a: f(a, np.float32) == f(a.dtype, np.float32), d.shape()


@calls("full_like")
def _(f, d):
    return f, d.shape(), ()


@calls("astype")
def _(f, d):
    return given(f, d.one_of(np.float64, np.int64, bool)), d.shape()


@calls("nan_to_num")
def _(f, d):
    return lambda a: f(a / np.float32(1), nan=3.0), d.shape()


@calls("matrix_transpose linalg.matrix_transpose fliplr flipud rot90")
def _(f, d):
    return f, d.shape(2)


@calls("diagonal trace tril triu")
def _(f, d):
    return given(f, d.integer(-2, 2)), d.shape(2)


@calls("diag")
def _(f, d):
    return given(f, d.integer(-2, 2)), d.shape(1, 2)


@calls("split array_split hsplit vsplit dsplit")
def _(f, d):
    return given(f, d.one_of(1, [1, 3])), d.shape(3)


@calls("broadcast_to")
def _(f, d):
    shape, other = d.broadcastable(2)
    return given(f, np.broadcast_shapes(shape, other)), shape


@calls("broadcast_arrays logaddexp heaviside multiply.outer outer")
def _(f, d):
    return f, *d.broadcastable(2)


@calls("linalg.outer")
def _(f, d):
    return f, d.shape(1, 1), d.shape(1, 1)


@calls("repeat")
def _(f, d):
    axis = d.axis(shape := d.shape())
    counts = d.random.integers(0, 3, shape[axis])
    return given(f, *d.one_of((2,), (3, axis), (counts, axis))), shape


@calls("tile")
def _(f, d):
    return given(f, d.one_of(2, (2, 1), (1, 2, 1, 2))), d.shape(0, 2)


@calls("where")
def _(f, d):
    return lambda c, a, b: f(c > 0, a, b), *d.broadcastable(3)


@calls("clip")
def _(f, d):
    if d.flag():
        return given(f, *d.one_of((None, 0.5), (-0.5, None), (-1, 1))), d.shape()
    return f, *d.broadcastable(3)


@calls("take")
def _(f, d):
    axis, mode = d.axis(shape := d.shape()), d.one_of("raise", "wrap", "clip")
    indices = d.indices(shape[axis] + 3 * (mode != "raise"), d.shape(0, 2))
    return given(f, indices, d.one_of(axis, None), mode=mode), shape


@calls("take_along_axis")
def _(f, d):
    axis = d.axis(shape := d.shape())
    return lambda a, b: f(a, np.argmax(b, axis, keepdims=True), axis), shape, shape


def _key(d, shape):
    """A key with at least one array, among slices, integers, new axes and an ellipsis."""
    key, axis, points = [], 0, d.shape(1, 2)
    while axis < len(shape):
        kind = d.one_of("array", "slice", "integer", "new", "ellipsis", "stop")
        if kind == "stop":
            break
        if kind == "ellipsis" and not any(part is ... for part in key):
            key, axis = [*key, ...], d.integer(axis, len(shape))
            key += [d.indices(size, points) for size in shape[axis:]]
            break
        key += [None] * (kind == "new")
        choices = {"array": d.indices(shape[axis], points[d.integer(0, 1) :]), "integer": -1}
        key, axis = [*key, choices.get(kind, slice(None, None, -1))], axis + 1
    has_array = any(isinstance(part, np.ndarray) for part in key)
    return tuple(key) if has_array else (d.indices(shape[0], points).tolist(),)


def _like(a, key):
    """The key, with its arrays on the architecture of `a`."""
    convert = np.array if isinstance(a, np.ndarray) else a.arch.array
    return tuple(convert(part) if np.ndim(part) else part for part in key)


@calls("ndarray:getitem")
def _(_, d):
    key, is_ours = _key(d, shape := d.shape(1, 4)), d.flag()
    return lambda a: a[_like(a, key) if is_ours else key], shape


@calls("ndarray:setitem add.at")
def _(f, d):
    key = _key(d, shape := d.shape(1, 4))

    def write(a, values):
        a = a.copy()
        (operator.setitem if f is np.ndarray else f)(a, key, values)
        return a

    return write, shape, np.empty(shape)[key].shape[d.integer(0, 2) :]


@calls("ndarray:mask")
def _(_, d):
    start = d.integer(0, len(shape := d.shape()) - 1)
    stop, is_ours = d.integer(start + 1, len(shape)), d.flag()
    mask = d.random.random(shape[start:stop]) < 0.6
    before = d.one_of([slice(None)] * start, [...]) if stop == len(shape) else [slice(None)] * start

    def select(a, value):
        key = _like(a, (*before, mask)) if is_ours else (*before, mask)
        filled, scaled = a.copy(), a.copy()
        filled[key] = value
        scaled[key] *= value
        return a[key], filled, scaled

    return select, shape, ()


@calls("matmul linalg.matmul")
def _(f, d):
    shapes = hnp.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, max_side=4
    )
    return d.one_of(f, operator.matmul), *d.value(shapes).input_shapes


@calls("vecdot linalg.vecdot")
def _(f, d):
    size = d.one_of(1, 3, 300)
    return f, *((*shape, size) for shape in d.broadcastable(2))


@calls("dot inner")
def _(f, d):
    a, b = d.shape(0), list(d.shape(0))
    if a and b:
        b[-1 if f is np.inner else -min(2, len(b))] = a[-1]
    return f, a, tuple(b)


@calls("vdot")
def _(f, d):
    return f, (shape := d.shape()), shape[::-1]


@calls("tensordot linalg.tensordot")
def _(f, d):
    a, shared, b = d.shape(0, 2), d.shape(0, 2), d.shape(0, 1)
    if d.flag():
        return given(f, axes=len(shared)), a + shared, shared + b
    axes = [*range(len(shared))], [-1 - n for n in range(len(shared))]
    return given(f, axes=axes), shared + a, b + shared[::-1]


@calls("einsum")
def _(f, d):
    sizes = {label: d.integer(1, 4) for label in "ijkL"}
    terms = d.value(st.lists(st.text("ijkL", max_size=3), min_size=1, max_size=3))
    used = d.value(st.permutations(sorted({*"".join(terms)})))
    dots, output = d.one_of("", "..."), "".join(used[: d.integer(0, len(used))])
    leading = d.broadcastable(len(terms)) if dots else [()] * len(terms)
    subscripts = ",".join(dots + term for term in terms) + d.one_of(f"->{output}{dots}", "")
    shapes = [
        (*lead[-1:], *map(sizes.get, term)) for lead, term in zip(leading, terms, strict=True)
    ]
    return functools.partial(f, subscripts), *shapes
