"""WENO5 advection in Warp. Storing the fluxes halves the reconstructions of a single kernel."""

from collections.abc import Callable

import warp as wp

from . import COURANT, EPSILON

AXES = (0, 1, 2)
Field = wp.array3d(dtype=wp.float64)
Scalar = wp.array(dtype=wp.float64)
Real = wp.float64


@wp.func
def weight(ideal: Real, curvature: Real, slope: Real):
    """Return one stencil's nonlinear weight, before it is normalised."""
    beta = Real(EPSILON) + Real(13) / Real(12) * curvature * curvature + Real(0.25) * slope * slope
    return ideal / (beta * beta)


@wp.func
def weno5(a: Real, b: Real, c: Real, d: Real, e: Real):
    """Return the value between `c` and `d`, for a flow from `a` to `e`."""
    two, three, four, five = Real(2), Real(3), Real(4), Real(5)  # a bare literal has 32 bits
    w0 = weight(Real(0.1), a - two * b + c, a - four * b + three * c)
    w1 = weight(Real(0.6), b - two * c + d, b - d)
    w2 = weight(Real(0.3), c - two * d + e, three * c - four * d + e)
    p0 = two * a - Real(7) * b + Real(11) * c
    p1 = five * c - b + two * d
    p2 = two * c + five * d - e
    return (w0 * p0 + w1 * p1 + w2 * p2) / (Real(6) * (w0 + w1 + w2))


@wp.func
def wrap(n: int, size: int):
    """Wrap an index periodically."""
    return n + wp.where(n < 0, size, wp.where(n >= size, -size, 0))


@wp.func
def upwind(n: int, size: int, velocity: Real):
    """The five indices for the face below cell `n`, from upstream to downstream."""
    first, way = wp.where(velocity > Real(0), n - 3, n + 2), wp.where(velocity > Real(0), 1, -1)
    return (
        wrap(first, size),
        wrap(first + way, size),
        wrap(first + 2 * way, size),
        wrap(first + 3 * way, size),
        wrap(first + 4 * way, size),
    )


@wp.kernel
def compute_fluxes(q: Field, w: Field, v: Field, u: Field, fz: Field, fy: Field, fx: Field):
    """Store the fluxes through a cell's three low faces."""
    k, j, i = wp.tid()
    wf, vf, uf = w[k, j, i], v[k, j, i], u[k, j, i]
    a, b, c, d, e = upwind(k, q.shape[0], wf)
    fz[k, j, i] = wf * weno5(q[a, j, i], q[b, j, i], q[c, j, i], q[d, j, i], q[e, j, i])
    a, b, c, d, e = upwind(j, q.shape[1], vf)
    fy[k, j, i] = vf * weno5(q[k, a, i], q[k, b, i], q[k, c, i], q[k, d, i], q[k, e, i])
    a, b, c, d, e = upwind(i, q.shape[2], uf)
    fx[k, j, i] = uf * weno5(q[k, j, a], q[k, j, b], q[k, j, c], q[k, j, d], q[k, j, e])


@wp.kernel
def advect(old: Field, fz: Field, fy: Field, fx: Field, out: Field):
    """Take a forward Euler step from the stored fluxes."""
    k, j, i = wp.tid()
    z = fz[wrap(k + 1, old.shape[0]), j, i] - fz[k, j, i]
    y = fy[k, wrap(j + 1, old.shape[1]), i] - fy[k, j, i]
    x = fx[k, j, wrap(i + 1, old.shape[2])] - fx[k, j, i]
    out[k, j, i] = old[k, j, i] - Real(COURANT) * (x + y + z)


@wp.kernel
def add_mean(c: Field, share: Real, mean: Scalar):
    """Add a cell's share to the mean."""
    k, j, i = wp.tid()
    wp.atomic_add(mean, 0, share * c[k, j, i])


@wp.kernel
def add_variance(c: Field, share: Real, mean: Scalar, total: Scalar):
    """Add a cell's share to the variance."""
    k, j, i = wp.tid()
    anomaly = c[k, j, i] - mean[0]
    wp.atomic_add(total, 0, share * anomaly * anomaly)


def prepare(steps: int, c: wp.array, *flow: wp.array) -> Callable[[wp.array], None]:
    """Allocate every step's arrays, and return a function that adds J to its argument."""
    tracers = [c, *(wp.zeros_like(c) for _ in range(steps))]
    fluxes = [[wp.zeros_like(c) for _ in flow] for _ in range(steps)]

    def run(total: wp.array) -> None:
        for n in range(steps):
            wp.launch(compute_fluxes, c.shape, [tracers[n], *flow], fluxes[n])
            wp.launch(advect, c.shape, [tracers[n], *fluxes[n]], [tracers[n + 1]])
        mean = wp.zeros_like(total)
        wp.launch(add_mean, c.shape, [tracers[-1], 1 / c.size], [mean])
        wp.launch(add_variance, c.shape, [tracers[-1], 1 / c.size, mean], [total])

    return run
