import numpy as np

from undertow import ad


def dot_product_error(f, *args):
    """Of `<v, J u> = <J^T v, u>`, for random u and v."""
    random = np.random.default_rng(1)

    def cells(x):
        return x.to_numpy(halo=True) if hasattr(x, "halo") else x

    def noise_like(x):
        noise = random.normal(size=np.shape(cells(x))) * (np.abs(cells(x)).max() or 1)
        return x.blank().untracked_fill(noise, halo=True) if hasattr(x, "halo") else float(noise)

    def dot(xs, ys):
        return sum(np.sum(cells(x) * cells(y)) for x, y in zip(xs, ys, strict=True))

    u = [noise_like(x) for x in args]
    _, Ju = ad.jvp(f, args, u)
    v = [noise_like(y) for y in Ju]
    forward, backward = dot(v, Ju), dot(ad.vjp(f, *args)[1](v), u)
    assert forward != 0
    return abs(forward - backward) / abs(forward)
