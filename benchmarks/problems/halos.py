"""Periodic halos for the Undertow side: one launch an axis, for all the fields at once."""

from undertow.kernels import CPU, CUDA, Array, KernelParameters, index, kernel, launch


@kernel
def wrap_rows(fields):
    """Fill both ends of one row of each 2-D field."""
    j = index()
    for a in fields:
        a[j, -1] = a[j, a.shape[1] - 1]
        a[j, a.shape[1]] = a[j, 0]


@kernel
def wrap_columns(fields):
    """Fill both ends of one column of each 2-D field."""
    i = index()
    for a in fields:
        a[-1, i] = a[a.shape[0] - 1, i]
        a[a.shape[0], i] = a[0, i]


def fill_halos_2d(arch: CPU | CUDA, fields: tuple[Array, ...]) -> None:
    """Fill a halo one cell wide, corners included."""
    ny, nx = fields[0].shape
    launch(arch, None, (ny,), wrap_rows, fields)
    launch(arch, None, KernelParameters(range(-1, nx + 1)), wrap_columns, fields)


@kernel
def wrap_x(fields):
    """Fill both ends of one line along x of each 3-D field."""
    k, j = index()
    for a in fields:
        for n in (0, 1, 2):
            a[k, j, -1 - n] = a[k, j, a.shape[2] - 1 - n]
            a[k, j, a.shape[2] + n] = a[k, j, n]


@kernel
def wrap_y(fields):
    """Fill both ends of one line along y of each 3-D field."""
    k, i = index()
    for a in fields:
        for n in (0, 1, 2):
            a[k, -1 - n, i] = a[k, a.shape[1] - 1 - n, i]
            a[k, a.shape[1] + n, i] = a[k, n, i]


@kernel
def wrap_z(fields):
    """Fill both ends of one line along z of each 3-D field."""
    j, i = index()
    for a in fields:
        for n in (0, 1, 2):
            a[-1 - n, j, i] = a[a.shape[0] - 1 - n, j, i]
            a[a.shape[0] + n, j, i] = a[n, j, i]


def fill_halos_3d(arch: CPU | CUDA, fields: tuple[Array, ...]) -> None:
    """Fill a halo three cells wide, except its edges and corners, which no stencil here reads."""
    nz, ny, nx = fields[0].shape
    launch(arch, None, (nz, ny), wrap_x, fields)
    launch(arch, None, (nz, nx), wrap_y, fields)
    launch(arch, None, (ny, nx), wrap_z, fields)
