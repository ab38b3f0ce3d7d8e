"""A program must do what its function does, or refuse."""

import gc
import pickle
import weakref
from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, KernelError, index, kernel, launch, program

arch = CPU()
pytestmark = pytest.mark.usefixtures("each_architecture")
GAIN = 2.0
X = np.array([1.0, 2.0, 3.0, 4.0])


@kernel
def axpy(out, a, x):
    i = index()
    out[i] += a * x[i]


@kernel
def amplify(c):
    c[index()] *= GAIN


@kernel
def scatter(out, places, x):
    i = index()
    out[places[i]] = x[i]


@dataclass
class Pair:
    a: object
    b: object


@program
def accumulate(out, a, x):
    launch(arch, None, out.shape, axpy, out, a, x)


def test_python_runs_once_for_any_numbers_and_buffers():
    calls = []

    @program
    def step(pair, a):
        calls.append(a.shape)
        accumulate(pair.a, a, pair.b)

    pair, expected = Pair(arch.array(X), arch.zeros(4)), Pair(X.copy(), np.zeros(4))
    for n in range(6):
        step(pair, 0.5 * n)
        expected.a += 0.5 * n * expected.b
        pair, expected = Pair(pair.b, pair.a), Pair(expected.b, expected.a)
    assert calls == [()]
    np.testing.assert_array_equal([pair.a, pair.b], [expected.a, expected.b])


@pytest.mark.parametrize("a", [3, True, np.float32(0.1), np.int16(-2), 0.1])
def test_numbers_keep_their_type(a):
    out, plain, x = (arch.array(X.astype(np.float32)) for _ in range(3))
    for _ in range(3):
        accumulate(out, a=a, x=x)
        launch(arch, None, 4, axpy, plain, a, x)
    np.testing.assert_array_equal(out, plain)


@pytest.mark.parametrize("make", [arch.array, np.array])
def test_any_overlap_of_arguments_and_captured_arrays(make):
    def trial(wrap):
        a, b, table = make(X), make(X + 1), make(np.arange(12.0).reshape(3, 4))

        def shift(out, x):
            out[1:] = x[:-1] + b[1:]

        shift = wrap(shift)
        for _ in range(4):  # a call is recorded, then replayed, and then takes a fast path
            for out, x in [(a, a), (a, b), (a, table[0]), (table[1], table[2]), (table[0], a)]:
                shift(out, x)
            for row in range(3):
                shift(table[row], table[1])
            if make is not np.array:
                shift(b, a)
                shift(a, b[::-1])
                shift(b, b)
        return np.vstack([a, b, table])

    np.testing.assert_array_equal(trial(program), trial(lambda f: f))


def test_results_and_temporaries_are_fresh_each_time():
    @program
    def moments(x):
        total, weights = arch.zeros(4), arch.array(X)
        total += x
        weights *= 2.0
        return {"sum": (total * weights).sum(), "same": x, "zeros": arch.zeros(2)}

    results = [moments(arch.array(n * X)) for n in range(4)]
    results[1]["zeros"][:] = 7.0
    assert [float(r["sum"]) for r in results] == [0, 60, 120, 180]
    np.testing.assert_array_equal(results[3]["same"], 3 * X)
    np.testing.assert_array_equal([results[0]["zeros"], results[2]["zeros"]], 0)


def test_changed_variables_take_effect(monkeypatch):
    class Model:
        rate = 1.0

        def __init__(self):
            self.source = arch.array(X)

        @program
        def step(self, c):
            launch(arch, None, 4, amplify, c)
            launch(arch, None, 4, axpy, c, self.rate * factors[0], self.source)

    def result():
        for _ in range(2):
            model.step(c := arch.array(np.ones(4)))
        return c.to_numpy()

    model, factors = Model(), [1.0]
    np.testing.assert_array_equal(result(), 2 + X)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    np.testing.assert_array_equal(result(), 3 + X)
    model.rate = 2.0
    np.testing.assert_array_equal(result(), 3 + 2 * X)
    model.source = arch.array(-X)
    np.testing.assert_array_equal(result(), 3 - 2 * X)
    factors[0] = 0.5
    np.testing.assert_array_equal(result(), 3 - X)
    factors = [0.0]
    np.testing.assert_array_equal(result(), 3)


@dataclass
class Forced:
    c: object

    def force(self):
        launch(arch, None, 4, amplify, self.c)


scale = ad.custom_rule(lambda x, pair: x * pair.a, lambda args, out, dout: (None, None))


def euler_first(c, s):
    c += 1.0 if s.first else 1.5
    s.first = False


def counts_steps(c, s):
    c += 0.1 * s.n
    s.n += 1


def swaps_its_levels(c, s):
    s.levels[0] += c
    s.levels.rotate()


def by_name(c, s):
    for name in ("first", "n"):
        c += float(getattr(s, name))


@pytest.mark.filterwarnings("ignore:the program .* runs as plain Python")
@pytest.mark.parametrize(
    "function",
    [
        euler_first,
        counts_steps,
        swaps_its_levels,
        by_name,
        lambda c, s: c + s.levels[0],
        lambda c, s: c * float(s.table[0]) + arch.array(s.table),
        lambda c, s: scale(c, s.pair),
        lambda c, s: Forced(c).force(),
        lambda c, s: c + 1.0 if "a" in s.options else None,
    ],
)
def test_state_that_changes_inside_or_between_calls(function, monkeypatch):
    def history(f):
        c, results = arch.array(X), []
        s = SimpleNamespace(first=True, n=0, table=X.copy(), pair=Pair(2.0, 0), options=set())
        s.levels = deque([arch.array(X), arch.array(-X)])
        for call in range(8):
            if call % 4 == 3:
                s.n, s.table[0], s.pair.a = s.n + 5, call, s.pair.a + 1
                s.options.add("a")
                s.levels.rotate()
            monkeypatch.setitem(globals(), "GAIN", 2.0 + call // 4)
            result = f(c, s)
            results += [np.array(x) for x in (c, *s.levels, c if result is None else result)]
        return results

    np.testing.assert_array_equal(history(program(function)), history(function))


def test_the_methods_of_an_argument_are_watched(monkeypatch):
    step, forced = program(lambda forced: forced.force()), Forced(arch.array(X))
    for gain in (2.0, 2.0, 2.0, 5.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        step(forced)
    np.testing.assert_array_equal(forced.c, 40 * X)


@pytest.mark.parametrize("source", [np.random, np.random.default_rng(0)])
def test_noise_is_fresh_each_time(source):
    noisy = program(lambda c: c + source.normal(size=4))
    with pytest.warns(UserWarning, match="plain Python.*`source"):
        assert len({noisy(arch.zeros(4)).to_numpy()[0] for _ in range(4)}) == 4


def test_a_tally_does_not_stop_replay():
    calls, boxed, named = 0, [0], SimpleNamespace(calls=0)

    @program
    def step(c):
        nonlocal calls
        calls += 1
        boxed[0] += 1
        named.calls += 1
        c += table

    c, table = arch.zeros(4), arch.array(X)
    for _ in range(4):
        step(c)
        table *= 2  # it is an `Array`, so this is seen with no new recording
    assert (calls, boxed, named.calls) == (1, [1], 1)
    np.testing.assert_array_equal(c, 15 * X)


def test_an_integer_yields_to_float32():
    step = program(lambda x, n: x / (n + 1))
    assert [step(arch.zeros(2, np.float32), n).dtype for n in range(3)] == [np.float32] * 3


def test_a_program_that_is_never_replayed_says_why():
    c = arch.zeros(4)
    step = program(lambda: launch(arch, None, 4, axpy, c, clock, X))
    with pytest.warns(UserWarning, match="`clock` keeps changing"):
        for n in range(60):
            clock = float(n)
            step()
    np.testing.assert_array_equal(c, sum(range(60)) * X)


def test_checks_still_run_in_a_replay():
    step = program(lambda out, places: launch(arch, None, 4, scatter, out, places, X))
    out = arch.zeros(4)
    for _ in range(2):
        step(out, arch.array([3, 2, 1, 0]))
    for places, message in [([0, 0, 1, 2], "another work item"), ([0, 1, 2, 9], "outside")]:
        with pytest.raises(KernelError, match=message):
            step(out, arch.array(places))
    np.testing.assert_array_equal(out, X[::-1])


CAPTURED, KEPT = arch.array(X), []


def swaps(pair, n):
    pair.a, pair.b = pair.b, pair.a


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda pair, n: range(n), "on the host"),
        (lambda pair, n: 1 if n > 0 else 2, "on the host"),
        (lambda pair, n: float(pair.a.sum()), "on the host"),
        (lambda pair, n: CAPTURED.to_numpy(), "on the host"),
        (lambda pair, n: (pair.a > 0).any(), "on the host"),
        (lambda pair, n: KEPT.append(pair.a + 1), "keeps it"),
        (lambda pair, n: launch(arch, None, 4, amplify, np.ones(4)), "NumPy array"),
        (lambda pair, n: list(ad.steps(3, snapshots=2)), "checkpointed"),
        (lambda pair, n: ad.grad(lambda x: x.sum())(pair.a), "derivative"),
        (swaps, "replaces a member"),
        (lambda pair, n: pair.a[:n], "on the host"),
        (lambda pair, n: np.zeros(2), "return a NumPy"),
    ],
)
def test_what_a_replay_could_not_repeat_is_refused(function, message):
    with pytest.raises(KernelError, match=message):
        program(function)(Pair(arch.array(X), arch.array(X)), 2)


def test_a_program_pickles_by_name():
    assert pickle.loads(pickle.dumps(accumulate)) is accumulate


def test_recording_does_not_keep_the_arguments():
    step = program(lambda out, x: launch(arch, None, (4,), axpy, out, 2.0, x))
    step(arch.zeros(4), arch.zeros(4))  # compiling makes cycles of its own
    step, x = program(step.__wrapped__), arch.zeros(4)
    gc.disable()
    try:
        step(arch.zeros(4), x)
        buffer = weakref.ref(x.buffer)
        del x
        assert buffer() is None
    finally:
        gc.enable()
