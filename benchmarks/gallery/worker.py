"""Run gallery experiments on request, with only the calls that every release has.

Each line of input is a JSON list: a name, its settings, "forward" or "sensitivity", and a number of
threads. The answer is J.
"""

import functools
import importlib
import json
import sys
import warnings

from undertow.experiments import Experiment, sensitivity
from undertow.kernels import CPU


@functools.cache
def build(name: str, settings: str, threads: int) -> Experiment:
    """Return an experiment of the gallery."""
    module = importlib.import_module(f"undertow.experiments.gallery.{name.replace('-', '_')}")
    return module.experiment(**json.loads(settings), arch=CPU(threads))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        name, settings, mode, threads = json.loads(line)
        experiment = build(name, json.dumps(settings), threads)
        J = experiment.evaluate({}) if mode == "forward" else sensitivity(experiment).J
        print(json.dumps(float(J)), flush=True)
