"""An argument of the wrong kind is named in the error, and does not fail somewhere deep inside."""

import math
from datetime import timedelta

import pytest

from undertow.experiments import (
    BoxMean,
    Experiment,
    attribute,
    check,
    dt_for,
    observe,
    predict,
    sensitivity,
    singular_vectors,
)
from undertow.kernels import CPU
from undertow.model import (
    GaussianGrid,
    HydrostaticModel,
    RectilinearGrid,
    ShallowWaterModel,
    Simulation,
)


def grid(arch=CPU()):
    return RectilinearGrid(arch, (8, 8), x=(0, 8e5), y=(0, 8e5))


def model(depth=100):
    return ShallowWaterModel(grid(), depth=depth)


def simulation(dt=600, **options):
    return Simulation(model(), dt=dt, stop_time=3600, **options)


def experiment(objective=None):
    return Experiment(simulation=simulation(), objective=objective or BoxMean("eta"))


MISTAKES = {
    "arch must be .* not the class `CPU` itself": lambda: grid(CPU),
    "arch must be .* not 'cpu'": lambda: grid("cpu"),
    "grid must be .* not an object of type CPU": lambda: ShallowWaterModel(CPU(), depth=1),
    "grid must be .* not None": lambda: HydrostaticModel(None),
    "read a file with `read_field` first": lambda: model("relief.nc"),
    r"1 positional argument .* called as `f\(x, y\)`": lambda: model(lambda x: x),
    "a NumPy array of each coordinate": lambda: model(lambda x, y: 2 + math.sin(x)),
    "model must be .* RectilinearGrid": lambda: Simulation(grid(), dt=1, stop_time=2),
    "dt must be .* seconds, not 30min": lambda: simulation("30min"),
    "dt must be .* seconds, not 0:10:00": lambda: simulation(timedelta(minutes=10)),
    "callbacks must be a list": lambda: simulation(callbacks=print),
    "each callback must be": lambda: simulation(callbacks=["out.nc"]),
    r"an instance, as in `BoxMean\(...\)`": lambda: experiment(BoxMean),
    "experiment must be .* the function `experiment` itself": lambda: sensitivity(experiment),
    "experiment must be .* Simulation": lambda: check(simulation()),
    "run must be .* ShallowWaterModel$": lambda: singular_vectors(model()),
    "simulation must be .* ShallowWaterModel": lambda: observe(model(), "eta", {}),
    "result must be .* Experiment": lambda: attribute(experiment(), depth=1),
    "result must be .* `tune` returns": lambda: predict(experiment(), None),
    "arch must be .* not 21": lambda: GaussianGrid(21, 21),
    "model must be .* Simulation": lambda: dt_for(simulation()),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_the_error_names_the_mistake(message):
    with pytest.raises((TypeError, ValueError), match=message):
        MISTAKES[message]()
