"""Find the perturbations that grow most over a run, in an energy norm."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from undertow import ad
from undertow.experiments.core.copies import simulation_copy
from undertow.experiments.experiment import Experiment
from undertow.experiments.objectives.regions import Energy
from undertow.experiments.objectives.stencils import Edges
from undertow.experiments.results.labels import relief_variables, to_data_array
from undertow.model import CENTER, DAY, Field, Simulation, SimulationError
from undertow.model.core.errors import require_instance
from undertow.model.core.memory import check_memory
from undertow.model.core.types import FieldLike, Floats
from undertow.model.io.conventions import with_cf_labels
from undertow.model.models.base import Model

from .probes import cell_sizes

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_MAX_COUNT = 100
_MAX_RESTARTS = 100
_SPARE_VECTORS = 12  # of Lanczos's method, which takes this many products before its first test


class _Norm:
    """The map between perturbations and vectors whose Euclidean norm is the energy norm."""

    def __init__(self, model: Model, weights: Mapping[str, Any], region: Energy) -> None:
        self.fields = {name: model.field(name) for name in weights}
        grid, whole, self._scales, targets = model.grid, Energy(), {}, []
        for name, field in self.fields.items():
            share = np.nan_to_num(cell_sizes(field)[2]) / whole._sizes(field.grid).sum()
            self._scales[name] = np.sqrt(0.5 * weights[name] * share)
            if field.grid.z_faces == grid.z_faces:
                inside, sizes = (part._sizes(grid, field.location) for part in (region, whole))
            else:  # a map counts by the part of each column that is in the region
                inside, sizes = (part._sizes(grid, CENTER).sum(0) for part in (region, whole))
            is_counted = self._scales[name] > 0
            targets.append(np.sqrt(inside[is_counted] / sizes[is_counted]))
        self.target = np.concatenate(targets)

    def vector(self, fields: Mapping[str, Any], power: int = 1) -> Floats:
        """Return the vector of a perturbation or, with a `power` of -1, of a gradient."""
        pairs = ((np.asarray(fields[name]), scale) for name, scale in self._scales.items())
        return np.concatenate([values[s > 0] * s[s > 0] ** power for values, s in pairs])

    def arrays(self, vector: Floats, power: int = -1) -> dict[str, Floats]:
        """Return the perturbation of a vector or, with a `power` of 1, the gradient."""
        arrays, first = {}, 0
        for name, scale in self._scales.items():
            own = vector[first : (first := first + int(np.count_nonzero(scale)))]
            arrays[name] = np.zeros(scale.shape, self.fields[name].dtype)
            arrays[name][scale > 0] = own * scale[scale > 0] ** power
        return arrays


def singular_vectors(
    run: Simulation | Experiment,
    count: int = 1,
    *,
    x: Edges = None,
    y: Edges = None,
    z: Edges = None,
    mask: FieldLike = None,
    weights: Mapping[str, float] | None = None,
    tolerance: float = 1e-3,
    progress: bool = False,
) -> xr.Dataset:
    """Find the small perturbations of the initial state whose energy grows most over a run.

    These are the leading singular vectors of the tangent-linear model. They are found by Lanczos's
    method, in which each iteration is one run in forward mode and one reverse sweep. One vector
    takes 15 to 50 iterations.

    Parameters
    ----------
    run : Simulation or Experiment
        The run to perturb, which is not changed. An experiment's run starts after its spin-up.
    count : int, default 1
        How many vectors to find, up to 100.
    x, y, z : (float, float), optional
        The edges of a target region, as in `BoxMean`. Only the energy inside it counts at the end
        of the run. A field without levels counts by the part of each column that is inside.
    mask : field-like, optional
        Weights from 0 to 1 that multiply the energy at the end of the run, as in `BoxMean`.
    weights : mapping of str to float, optional
        Weights of fields in the norm, in place of those in `model.energy_weights()`. A field with
        a weight of 0 is neither perturbed nor measured.
    tolerance : float, default 1e-3
        The relative residual at which to stop. The singular values are at least as accurate.
    progress : bool, default False
        Count the iterations on standard error.

    Returns
    -------
    xarray.Dataset
        These variables, by `mode`, from the fastest growth down. Fields are NaN on land.

        - `singular_value`: the final norm over the initial norm. Energy grows by its square.
        - `initial_<field>`: the perturbation, whose energy is 1 J kg⁻¹. Its sign is arbitrary.
        - `final_<field>`: what the tangent-linear model makes of it, inside and outside the region.

        The attribute `iterations` is the number that were taken.

    Raises
    ------
    ValueError
        If an argument is out of range, the region is empty, or the grid is distributed.
    SimulationError
        If the run blows up, or the iterations do not converge.

    Notes
    -----
    The squared norm is the sum over fields of the mean of `weight * perturbation**2 / 2`, by area
    or by volume, in J kg⁻¹. To try a vector in the full model, add a small multiple of it through
    `model.with_parameters`.

    Examples
    --------
    >>> from undertow.experiments import singular_vectors
    >>> from undertow.experiments.gallery import baroclinic_wave
    >>> steady = baroclinic_wave.experiment(days=2, truncation=21, levels=12, bump=0)
    >>> result = singular_vectors(steady, y=(30, 70))  # doctest: +SKIP
    """
    import xarray as xr
    from tqdm import tqdm

    require_instance(run, Simulation | Experiment, "run", "a `Simulation` or an `Experiment`")
    if not (isinstance(count, Integral) and 0 < count <= _MAX_COUNT):
        raise ValueError(f"count must be a whole number from 1 to {_MAX_COUNT}, not {count!r}")
    if not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise ValueError(f"tolerance must be between 0 and 1, not {tolerance!r}")
    # An experiment checks the run, and budgets the memory of its snapshots.
    experiment = (
        run if isinstance(run, Experiment) else Experiment(simulation=run, objective=Energy())
    )
    if experiment.ranks.count > 1:
        raise ValueError("singular vectors need the whole grid in one process")
    experiment.check_gradient_memory()
    start = experiment.spun_up()
    model, region = start.model, Energy(x=x, y=y, z=z, mask=mask)
    norm = _Norm(model, _checked_weights(model, weights or {}), region)
    if count + _SPARE_VECTORS > (size := norm.target.size):
        raise ValueError(f"a state of {size} numbers is too small for {count} singular vectors")
    check_memory(model.grid.arch, 8 * size * (6 * count + 40), f"{count} vectors", "ask for fewer")
    values = {name: field.to_numpy() for name, field in norm.fields.items()}

    def final_fields(initial: dict[str, Any]) -> dict[str, Field]:
        with simulation_copy(start, initial, ()) as copy:
            copy.memory = None if copy.snapshots else experiment._memory_for_snapshots()
            return {name: final.field(name) for final in [copy.run()] for name in initial}

    def evolved(vector: Floats) -> Any:
        return ad.jvp(final_fields, [values], [norm.arrays(vector)])[1]

    _, pullback = ad.vjp(final_fields, values)

    def there_and_back(vector: Floats) -> Floats:
        (gradient,) = pullback(norm.arrays(norm.target**2 * norm.vector(evolved(vector)), 1))
        if not np.isfinite(product := norm.vector(gradient, -1)).all():
            raise SimulationError("the tangent-linear model overflows; try a shorter run")
        iterations.append(bar.update())
        return product

    iterations: list[object] = []
    with tqdm(desc="iterations", disable=not progress, leave=False, file=sys.stderr) as bar:
        squares, vectors = _leading_eigenvectors(there_and_back, size, count, tolerance)

    labels = {"units": "1", "long_name": "growth of the norm"}
    variables = {
        "singular_value": xr.DataArray(np.sqrt(squares.clip(0)), dims="mode", attrs=labels)
    }
    outputs = model.outputs()
    for stage, find in (("initial", norm.arrays), ("final", evolved)):
        modes = [*map(find, vectors)]
        for name, like in norm.fields.items():
            _, units, meaning, *_ = outputs[name]
            labels = {"units": units, "long_name": f"{stage} perturbation of {meaning}"}
            fields = (Field(like.grid, like.location, mode[name]) for mode in modes)
            data = [to_data_array(name, field, **labels) for field in fields]
            variables[f"{stage}_{name}"] = xr.concat(data, "mode")
    attributes = {
        "title": f"{experiment.title}: singular vectors"
        if run is experiment
        else "Singular vectors",
        "model": f"{type(model).__name__} on {model.grid}",
        "days": (start.stop_time - model.time) / DAY,
        "dt": float(start.dt),
        "iterations": len(iterations),
        "undertow_singular_vectors_version": FORMAT_VERSION,
    } | ({"outlines": np.ravel(boxes)} if (boxes := region.outlines(model.grid)) else {})
    numbers = "mode", np.arange(count, dtype="i4"), {"long_name": "rank by growth", "units": "1"}
    result = xr.Dataset(variables | relief_variables(model), {"mode": numbers}, attributes)
    return with_cf_labels(result, None)


def _checked_weights(model: Model, given: Mapping[str, float]) -> dict[str, Any]:
    """Return the positive weights of the norm, by field."""
    own = model.energy_weights()
    # A spectral model's state has the vorticity, which the wind measures already.
    is_derived = own.keys() - model.state().keys()
    known = [*own, *(n for n in model.state() if n not in (*own, "vorticity", "divergence"))]
    for name, weight in given.items():
        if name not in known:
            raise ValueError(f"the norm has no field `{name}`; it may have {', '.join(known)}")
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"the weight of {name} must be a number, 0 or more, not {weight!r}")
    weights = {name: w for name, w in {**own, **given}.items() if np.any(w)}
    if len({weights.get(name, 0) for name in is_derived}) > 1:
        raise ValueError("in a spectral model, u and v must have the same weight")
    if not weights:
        raise ValueError("the norm needs a field whose weight is above 0")
    return weights


def _leading_eigenvectors(
    product: Callable[[Floats], Floats], size: int, count: int, tolerance: float
) -> tuple[Floats, Floats]:
    """Return the largest eigenvalues of a symmetric matrix, and their vectors as rows."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    random, values, vectors = np.random.default_rng(0), np.zeros(0), np.zeros((0, size))

    def deflated(vector: Floats) -> Floats:
        image = product(vector - vectors.T @ (vectors @ vector))
        return np.asarray(image - vectors.T @ (vectors @ image))

    operator = LinearOperator((size, size), deflated, dtype=float)
    # A symmetric flow has repeated values, of which Lanczos's method may see only one vector. So
    # search again in what is left, until nothing larger turns up.
    while True:
        wanted = 1 if len(values) else count
        options = {"ncv": min(size, 2 * wanted + _SPARE_VECTORS), "maxiter": _MAX_RESTARTS}
        # One product takes the start into the range of the matrix, such as the resolved scales.
        start = deflated(random.normal(size=size))
        try:
            found, columns = eigsh(operator, wanted, v0=start, tol=tolerance, **options)
        except ArpackError as error:
            raise SimulationError(f"the singular vectors were not found: {error}") from None
        is_complete = count == 1 or (
            len(values) and found[0] <= values[count - 1] * (1 + tolerance)
        )
        order = np.argsort(-(values := np.append(values, found)), kind="stable")
        values, vectors = values[order], np.concatenate([vectors, columns.T])[order]
        if is_complete:
            signs = np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(1)[:, None], 1))
            return values[:count], (signs * vectors)[:count]
