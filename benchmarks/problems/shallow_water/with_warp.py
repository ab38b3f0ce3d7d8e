"""Shallow water in Warp. Indices wrap, which spares the tape any writes in place."""

from collections.abc import Callable

import warp as wp

from . import Parameters

AXES = (0, 1)
Field = wp.array2d(dtype=wp.float64)
DT, RDX, G, F, NU = map(wp.float64, Parameters())
QUARTER, HALF, FOUR = map(wp.float64, (0.25, 0.5, 4))  # a bare literal is a float32


@wp.kernel
def advance(u: Field, v: Field, h: Field, new_u: Field, new_v: Field, new_h: Field):
    """Take a forward Euler step in one cell."""
    j, i = wp.tid()
    s, n = wp.where(j == 0, h.shape[0], j) - 1, wp.where(j + 1 == h.shape[0], 0, j + 1)
    w, e = wp.where(i == 0, h.shape[1], i) - 1, wp.where(i + 1 == h.shape[1], 0, i + 1)

    # Every load costs the adjoint an atomic add, so each cell is read once. `c` is the centre.
    uc, uw, ue, us, un, use = u[j, i], u[j, w], u[j, e], u[s, i], u[n, i], u[s, e]
    vc, vw, ve, vs, vn, vnw = v[j, i], v[j, w], v[j, e], v[s, i], v[n, i], v[n, w]
    hc, hw, he, hs, hn = h[j, i], h[j, w], h[j, e], h[s, i], h[n, i]
    hsw, hse, hnw = h[s, w], h[s, e], h[n, w]

    Uc, Ue = uc * HALF * (hw + hc), ue * HALF * (hc + he)
    Us, Use = us * HALF * (hsw + hs), use * HALF * (hs + hse)
    Vc, Vn = vc * HALF * (hs + hc), vn * HALF * (hc + hn)
    Vw, Vnw = vw * HALF * (hsw + hw), vnw * HALF * (hw + hnw)
    qc = (F + (vc - vw - uc + us) * RDX) / (QUARTER * (hc + hw + hs + hsw))
    qn = (F + (vn - vnw - un + uc) * RDX) / (QUARTER * (hn + hnw + hc + hw))
    qe = (F + (ve - vc - ue + use) * RDX) / (QUARTER * (he + hc + hse + hs))
    Bc = G * hc + QUARTER * (uc * uc + ue * ue + vc * vc + vn * vn)
    Bw = G * hw + QUARTER * (uw * uw + uc * uc + vw * vw + vnw * vnw)
    Bs = G * hs + QUARTER * (us * us + use * use + vs * vs + vc * vc)

    du = QUARTER * (qc * (Vw + Vc) + qn * (Vnw + Vn)) - (Bc - Bw) * RDX
    dv = -QUARTER * (qc * (Us + Uc) + qe * (Use + Ue)) - (Bc - Bs) * RDX
    new_u[j, i] = uc + DT * (du + NU * RDX * RDX * (uw + ue + us + un - FOUR * uc))
    new_v[j, i] = vc + DT * (dv + NU * RDX * RDX * (vw + ve + vs + vn - FOUR * vc))
    new_h[j, i] = hc - DT * RDX * (Ue - Uc + Vn - Vc)


@wp.kernel
def add_squares(u: Field, total: wp.array(dtype=wp.float64)):
    """Add a cell's u² to the total."""
    j, i = wp.tid()
    wp.atomic_add(total, 0, u[j, i] * u[j, i])


def prepare(steps: int, *fields: wp.array) -> Callable[[wp.array], None]:
    """Allocate every step's arrays, and return a function that adds J to its argument."""
    states = [fields, *([wp.zeros_like(field) for field in fields] for _ in range(steps))]

    def run(total: wp.array) -> None:
        for n in range(steps):
            wp.launch(advance, fields[0].shape, states[n], states[n + 1])
        wp.launch(add_squares, fields[0].shape, [states[-1][0]], [total])

    return run
