"""Checks of a model's gradient, for every one of its parameters."""

import numpy as np
from identities import dot_product_error

from undertow import ad
from undertow.model import TimeSeries


def controls(model):
    return {name: parameter.value for name, parameter in model.parameters().items()}


def errors_against_differences(objective, model, sizes=None):
    """By name. A control whose gradient is zero is left out."""
    gradient, random, errors = controls(ad.grad(objective)(model)), np.random.default_rng(0), {}
    for name, value in controls(model).items():
        start, slope = np.asarray(value), np.asarray(gradient[name])
        size = (sizes or {}).get(name, np.abs(start).max())
        towards = np.sign(slope) * random.uniform(0.5, 1, start.shape) * size

        def J(step, name=name, value=value, start=start, towards=towards):
            moved = start + step * towards
            moved = value.with_records(moved) if isinstance(value, TimeSeries) else moved
            return float(objective(model.with_parameters(**{name: moved})))

        for h in (1e-4, 1e-6, 1e-2) if slope.any() else ():
            error = abs((J(h) - J(-h)) / (2 * h) / (slope * towards).sum() - 1)
            errors[name] = min(errors.get(name, np.inf), error)
            if error < 1e-7:
                break
    print(f"\n{len(errors)} controls; the largest relative error is {max(errors.values()):.1e}")
    return errors


def dot_product_error_of_a_run(final_state, model):
    parts = {n: v.records if isinstance(v, TimeSeries) else [v] for n, v in controls(model).items()}

    def run(*values):
        values, given = iter(values), {}
        for name, value in controls(model).items():
            own = [next(values) for _ in parts[name]]
            given[name] = value.with_records(own) if isinstance(value, TimeSeries) else own[0]
        return final_state(model.with_parameters(**given))

    error = dot_product_error(run, *(value for values in parts.values() for value in values))
    print(f"\nThe identity holds to {error:.1e}")
    return error
