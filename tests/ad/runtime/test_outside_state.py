"""A program equals its plain function, whatever that reads or changes outside itself."""

import functools
import os
import random
import types
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from outside_state import GUARDED, UNSAFE

from undertow import ad
from undertow.kernels import CPU, KernelError, program

arch, X = CPU(), np.array([1.0, 2.0, 3.0, 4.0])
PLAIN = "runs as plain Python"
TRIALS, SEED = int(os.environ.get("FUZZ_PROGRAMS", 60)), int(os.environ.get("FUZZ_SEED", 0))

double = ad.custom_rule(
    lambda x: x * 2.0, lambda _, out, dout: (dout * 2.0,), lambda _, out, dargs: dargs[0] * 2.0
)


def history(step, change):
    c, values = arch.array(X), []
    for call in range(9):
        step(c)
        values.append(c.to_numpy())
        if call % 3 == 2:
            change(1 + call / 8)
    return values


@pytest.mark.parametrize("name", GUARDED)
def test_known_kinds_are_replayed_between_changes(name):
    def trial(wrap):
        (read, change), calls = GUARDED[name](), []

        def step(c):
            calls.append(None)
            c *= read()

        return history(wrap(step), change), len(calls)

    (found, recordings), (expected, _) = trial(program), trial(lambda f: f)
    np.testing.assert_array_equal(found, expected)
    assert recordings == 3


@pytest.mark.parametrize("name", UNSAFE)
def test_other_kinds_run_as_plain_python_and_warn_once(name):
    def trial(wrap):
        read, change = UNSAFE[name]()
        return history(wrap(lambda c: np.multiply(c, read(), out=c)), change)

    with pytest.warns(UserWarning, match=PLAIN) as caught:
        found = trial(program)
    np.testing.assert_array_equal(found, trial(lambda f: f))
    assert [warning.filename for warning in caught] == [__file__]


def test_the_warning_names_the_variable():
    settings = types.SimpleNamespace(gains=iter([2.0]))
    with pytest.warns(UserWarning, match="`settings.gains` leads to .* list_iterator"):
        program(lambda c: c * next(settings.gains))(arch.array(X))


def test_an_attribute_that_is_not_read_may_change():
    @dataclass
    class State:
        c: object
        time: float = 0.0
        source: object = None

        def double(self):
            self.c[...] = self.c * 2.0

    state, calls = State(arch.array(X), source=iter([])), []
    step = program(lambda: calls.append(state.double()))
    for state.time in range(4):
        step()
    np.testing.assert_array_equal(state.c, 16 * X)
    assert len(calls) == 1


def test_a_tally_in_anything_but_plain_data_is_an_ordinary_change():
    class Log:
        total = 0.0

        def append(self, x):
            self.total += x

    log = Log()
    step = program(lambda c: log.append(0.5))
    with pytest.warns(UserWarning, match="it changes `log"):
        for _ in range(6):
            step(arch.array(X))
    assert log.total == 3


def halve_own_array(c, w):
    own = np.full(4, 4.0)
    for _ in range(3):
        c *= own[:]
        own *= 0.5


def edit_and_restore(c, w):
    w *= 2
    c *= w
    w /= 2


def read_on_both_sides(c, w):
    c *= w
    c += float(w[0])


def edit_after_a_rule(c, w):
    own = np.ones(4)
    c += double(own)
    own += 1


@pytest.mark.filterwarnings(f"ignore:.*{PLAIN}")
@pytest.mark.parametrize(
    "body", [halve_own_array, edit_and_restore, read_on_both_sides, edit_after_a_rule]
)
def test_numpy_arrays_that_the_host_edits(body):
    def trial(wrap):
        w = X / 2
        return history(wrap(lambda c: body(c, w)), w.fill)

    np.testing.assert_array_equal(trial(program), trial(lambda f: f))


def test_the_host_reads_what_a_kernel_wrote_through_an_argument():
    @program
    def step(c):
        c *= 2.0
        c += float(w[0])

    w = X.copy()
    for c in (X.copy(), X.copy(), w):
        step(c)
    np.testing.assert_array_equal(w, 2 * X + 2)


def test_a_returned_object_is_new_each_time():
    step = program(lambda c: iter([1, 2]))
    with pytest.warns(UserWarning, match="makes a list_iterator"):
        assert [next(step(arch.array(X))) for _ in range(3)] == [1, 1, 1]


def test_a_rule_that_changes_what_the_program_reads_is_refused():
    def note(x):
        seen.total = float(x.sum())
        return x.copy()

    seen, rule = types.SimpleNamespace(total=0.0), ad.custom_rule(note, lambda a, o, d: (d,))
    step = program(lambda c: rule(c) * seen.total)
    step(arch.zeros(4))
    with pytest.raises(KernelError, match=r"a rule has changed `seen\.total`"):
        step(arch.array(X))


def test_replay_resumes_once_a_variable_settles():
    calls, gain = [], 0.0
    step = program(lambda c: calls.append(None) or c * gain)
    with pytest.warns(UserWarning, match="`gain` keeps changing"):
        for n in range(200):
            gain = min(n, 60) / 60
            assert float(step(arch.array(X))[0]) == gain
    assert len(calls) == 100


@pytest.mark.parametrize("calls_before", [1, 2, 3])
@pytest.mark.parametrize("kind", [list, dict])
def test_a_collection_that_grows_is_seen_after_any_call(kind, calls_before):
    gains = kind()

    @program
    def step(c):
        c *= 1 + len(gains)

    for n in range(5):
        if n == calls_before:
            gains.append(0.5) if kind is list else gains.update(gain=0.5)
        step(c := arch.array(X))
        np.testing.assert_array_equal(c, X * (1 if n < calls_before else 2))


def reached_by(route, read):
    """The same reading, by way of something else that a program has to look through."""
    holder = types.SimpleNamespace(inner={"read": [read]})
    return [
        read,
        lambda read=read: read(),
        functools.partial(lambda f: f(), read),
        lambda: holder.inner["read"][0](),
        type("Callable", (), {"__call__": lambda self: read()})(),
        type("Method", (), {"get": staticmethod(read)})().get,
    ][route]


def random_run(seed, wrap):
    """A function of x that calls a random step, and changes random state inside it and outside."""
    choose = random.Random(seed)
    kinds = sorted(GUARDED.items()) * 3 + sorted(UNSAFE.items())
    makers = [make for _, make in choose.sample(kinds, choose.randint(1, 3))]
    routes = [choose.randrange(6) for _ in makers]
    uses = [choose.choice(["scale", "shift", "branch", "rule", "nested", "array"]) for _ in makers]
    inside = [choose.choice([None, None, None, "before", "after", "once"]) for _ in makers]
    outside = [
        [choose.uniform(0.5, 1.5) * (choose.random() < 0.25) for _ in range(8)] for _ in makers
    ]
    snapshots = choose.choice([None, 2])

    def part(make, route, use, edit):
        read, change = make()
        read, is_first = reached_by(route, read), [True]
        nested = wrap(lambda c, rate: np.multiply(c, read(), out=c))

        def act(c, rate):
            if use == "scale":
                c *= read()
            elif use == "shift":
                c += rate * read()
            elif use == "branch":
                c *= c if read() > 1.1 else rate
            elif use == "rule":
                c[...] = double(c) * read()
            elif use == "nested":
                nested(c, rate)
            else:
                c *= np.full(4, read())

        def before(c, rate):
            change(read() * 0.25 + 0.5)
            act(c, rate)

        def after(c, rate):
            act(c, rate)
            change(read() * 0.25 + 0.5)

        def once(c, rate):
            act(c, rate)
            if is_first[0]:
                is_first[0] = False
                change(0.75)

        return {None: act, "before": before, "after": after, "once": once}[edit], change

    def run(x, rate):
        parts = [*map(part, makers, routes, uses, inside)]
        acts = [act for act, _ in parts]

        @wrap
        def step(c, rate):
            for act in acts:
                act(c, rate)
            c[...] = np.tanh(c)

        c = x * 1.0
        for n in ad.steps(8, snapshots):
            step(c, rate)
            for (_, change), values in zip(parts, outside, strict=True):
                if values[n]:
                    change(values[n])
        return (c * c).sum()

    return run


@pytest.mark.parametrize("share", range(2))
def test_random_functions_of_outside_state(share):
    def results(seed, wrap):
        run = random_run(seed, wrap)
        value, gradients = ad.value_and_grad(run, (0, 1))(X / 4, 0.9)
        tangent = ad.jvp(run, (X / 4, 0.9), (X, 1.0))[1]
        return np.hstack([float(run(arch.array(X / 4), 0.9)), value, *gradients, float(tangent)])

    replayed = 0
    for seed in range(SEED * TRIALS + share, (SEED + 1) * TRIALS, 2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = results(seed, program)
        np.testing.assert_array_equal(found, results(seed, lambda f: f), f"seed {seed}")
        replayed += not caught
    assert replayed > TRIALS / 20  # or the comparison would be of plain Python with itself
