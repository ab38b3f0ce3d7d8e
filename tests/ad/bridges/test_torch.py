"""Derivatives across the bridges to PyTorch equal those of the same sums written in PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rings import RATE, START, State, energy_with_source, run, score

from undertow import ad
from undertow.kernels import CPU, KernelError, program
from undertow.model import RectilinearGrid, ShallowWaterModel, Simulation, WindStress

pytestmark = pytest.mark.bridges


def leaves(torch, dtype=np.float64):
    return State(*(torch.tensor(x.astype(dtype), requires_grad=True) for x in (START, RATE)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_backward_through_a_checkpointed_loop(torch, arch, dtype):
    ours, theirs = leaves(torch, dtype), leaves(torch, dtype)
    bridged = ad.to_torch(lambda s, count: run(np, State(arch.array(s.c), s.rate), count))
    result, expected = bridged(ours, count=4), run(torch, theirs, 4)
    torch.testing.assert_close(result, expected)
    (score(result) + ours.c.sum()).backward()
    (score(expected) + theirs.c.sum()).backward()
    torch.testing.assert_close([x.grad for x in ours], [x.grad for x in theirs])


def test_a_whole_simulation(torch):
    grid = RectilinearGrid(CPU(), (8, 8), x=(0, 1e6), y=(0, 1e6))

    def height(wind):
        model = ShallowWaterModel(grid, depth=1000, wind_stress=WindStress(wind))
        Simulation(model, dt=400, stop_time=4000, snapshots=3).run()
        return model.eta

    wind = torch.rand(8, 8, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(ad.to_torch(height), wind, atol=1e-9, fast_mode=True)


def test_each_call_keeps_its_own_tape_and_frees_it(torch, tapes):
    cube, x = ad.to_torch(lambda x: (x**3).sum()), torch.ones(2, requires_grad=True)
    first, second, unused = cube(x), cube(2 * x), cube(x)
    del unused
    assert len(tapes) == 2
    first.backward(retain_graph=True)
    second.backward()
    assert len(tapes) == 1
    first.backward()
    assert not tapes and x.grad.tolist() == [30, 30]
    with torch.no_grad():
        assert not cube(x).requires_grad and not tapes
    assert not cube(x.detach()).requires_grad


def test_under_activation_checkpointing(torch):
    x = torch.ones(2, requires_grad=True)
    cube = ad.to_torch(lambda x: x**3)
    torch.utils.checkpoint.checkpoint(lambda x: cube(x).sum(), x, use_reentrant=False).backward()
    assert x.grad.tolist() == [3, 3]


def test_no_write_crosses_the_bridge(torch):
    kept = []

    def f(a, b, constant):
        kept.append(product := a * b * constant)
        a[...] = constant[...] = 0
        return product

    x, constant = torch.tensor([2.0, 3.0], requires_grad=True), torch.tensor(5.0).expand(2)
    y = ad.to_torch(f)(x, x, constant)
    kept[0][...] = -1
    assert (x.tolist(), constant.tolist(), y.tolist()) == ([2, 3], [5, 5], [20, 45])
    constant[0] = 0
    y.mul_(2).sum().backward()
    assert x.grad.tolist() == [40, 60]


def test_what_would_be_wrong_is_refused(torch):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(KernelError, match="create_graph"):
        torch.autograd.grad(ad.to_torch(lambda x: (x**3).sum())(x), x, create_graph=True)
    with pytest.raises(KernelError, match="bfloat16"):
        ad.to_torch(abs)(x.bfloat16())
    network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout())
    rule, ones = ad.from_torch(network), np.ones(64)
    for call, message in {
        lambda x: rule({}, x): "dropout",
        lambda x: rule(x): "dict of its weights",
        lambda x: rule({"bias": x}, x): "no weight 'bias'",
        lambda x: rule(dict(network.named_parameters()), x): "would be lost",
    }.items():
        with pytest.raises(KernelError, match=message):
            ad.grad(lambda x, call=call: call(x).sum())(ones)


@pytest.mark.parametrize("wrap", [lambda f: f, program], ids=["plain", "program"])
def test_a_module_in_a_time_step_gets_gradients(torch, arch, wrap):
    torch.manual_seed(0)
    layers = torch.nn.Linear(6, 4), torch.nn.SiLU(inplace=True), torch.nn.Linear(4, 6)
    network = torch.nn.Sequential(*layers).double()
    rule, weights = ad.from_torch(network), dict(network.named_parameters())
    energy = energy_with_source(rule, arch, wrap)
    start = torch.tensor(START, requires_grad=True)
    inputs = [start, *weights.values()]
    found = torch.autograd.grad(ad.to_torch(energy)(weights, start), inputs)
    expected = torch.autograd.grad(run(torch, State(start, 0.1), 4, network)["energy"], inputs)
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)
    as_numpy = {name: w.detach().numpy() for name, w in weights.items()}
    assert ad.gradcheck(energy, as_numpy, START).passed


def test_a_function_with_several_results_and_constants(torch):
    rule = ad.from_torch(
        lambda x, places, k: {"sorted": torch.sort(k * x[places]), "one": x * 0 + 1}
    )
    places = CPU().array([4, 0, 2])

    def f(x):
        result = rule(x, places, -2.0)
        values, order = result["sorted"]
        return (values * (order + 1)).sum() + result["one"].sum()

    assert_allclose(ad.grad(f)(START), [-4, 0, -6, 0, -2, 0])
    assert ad.gradcheck(f, START).passed


def test_a_single_precision_module_takes_double_precision_and_keeps_its_buffers(torch):
    network = torch.nn.BatchNorm1d(2)
    rule, x = ad.from_torch(network), START.reshape(3, 2)
    gradient = ad.grad(lambda w: rule({"bias": w}, x).sum())(np.zeros(2))
    assert gradient.tolist() == [3, 3] and not network.running_mean.any()
    assert network.weight.grad is None
