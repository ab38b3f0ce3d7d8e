"""CuPy's arrays and streams, the CUDA array interface and DLPack.

CuPy's own kernels cannot run on the stand-in, so these tests only copy to and from its arrays.
"""

import ctypes
import gc

import numpy as np
import pytest

from undertow import ad
from undertow.kernels import CPU, CUDA, KernelError, index, kernel, program


@kernel
def square(out, x):
    out[index()] = x[index()] ** 2


def queue_a_copy(cupy, target, values):
    """Write to a CuPy array in the order of the current stream."""
    target.data.copy_from_device_async(values.data, target.nbytes)


def is_marked_as_copy(capsule):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    _version, _context, _deleter, flags = (ctypes.c_uint64 * 4).from_address(tensor)
    return bool(flags & 1 << 1)


def test_real_cupy_arrays_go_in_and_out_without_a_copy(cuda, cupy, calls):
    x, out = cupy.array(np.arange(6.0)), cupy.zeros(3)
    calls.clear()
    for _ in range(5):
        square(cuda)(out, x[::-2], ndrange=3)
    ours = cuda.array(x, halo=1)
    views = [cupy.from_dlpack(ours)]
    assert not (calls["upload"] or calls["download"] or calls["wait"])
    assert out.get().tolist() == [25, 9, 1]

    views.append(cupy.asarray(ours))
    ours *= 2
    assert [view.get().tolist() for view in views] == [[0, 2, 4, 6, 8, 10]] * 2
    views[0][:2].set(np.full(2, 7.0))
    assert ours.to_numpy(halo=True).tolist() == [0, 7, 7, 4, 6, 8, 10, 0]
    assert ours.__dlpack_device__() == (2, 0)
    assert not hasattr(CPU().zeros(3), "__cuda_array_interface__")


@pytest.mark.parametrize("how", ["asarray", "from_dlpack"])
@pytest.mark.parametrize("key", [np.s_[:, 1:], np.s_[::-1, ::2], np.s_[1, 2, ...], np.s_[:0]])
def test_real_cupy_sees_any_view_and_keeps_it_alive(cuda, cupy, how, key):
    values = np.arange(12.0).reshape(3, 4)
    theirs = getattr(cupy, how)(cuda.array(values, halo=1)[key])
    gc.collect()
    cuda.array(-values, halo=1)  # which would take over the memory
    assert theirs.shape == values[key].shape
    np.testing.assert_array_equal(cuda.array(theirs), values[key])


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("kind", [{}, {"ptds": True}, {"non_blocking": True}])
def test_real_cupy_streams_stay_in_order_with_ours(cuda, cupy, calls, kind, replayed):
    def step(out, x):
        square(cuda)(out, x, ndrange=2)

    step = program(step) if replayed else step
    x, out, *inputs = (cupy.array([n, n + 1.0]) for n in range(5))
    results = [cupy.zeros(2) for _ in inputs]
    cuda.synchronize()
    with cupy.cuda.Stream(**kind):
        for values, result in zip(inputs, results, strict=True):
            calls.clear()
            queue_a_copy(cupy, x, values)
            step(out, x)
            queue_a_copy(cupy, result, out)
        assert not calls["wait"]
        assert [r.get().tolist() for r in results] == [[4, 9], [9, 16], [16, 25]]
        assert ad.grad(lambda x: (x * x).sum())(x).get().tolist() == [8, 10]


@pytest.mark.parametrize("current", ["the consumer's", "another"])
def test_real_cupy_dlpack_orders_the_consumer_after_us(cuda, cupy, calls, current):
    consumer, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    ours = cuda.array([1.0, 2.0]) * 3
    calls.clear()
    (chosen := other if current == "another" else consumer).use()
    try:
        theirs = cupy.from_dlpack(ours.__dlpack__(stream=consumer.ptr))
        assert not calls["wait"] and cupy.cuda.get_current_stream() is chosen
    finally:
        cupy.cuda.Stream.null.use()
    assert theirs.get(stream=consumer).tolist() == [3, 6]


def test_real_cupy_dlpack_copies_only_as_it_is_asked(cuda, cupy):
    ours = cuda.array([1.0, 2.0])
    on_device, on_host = cupy.from_dlpack(ours, copy=True), ours.__dlpack__(dl_device=(1, 0))
    assert not ours.buffer.borrowed and '"dltensor"' in repr(on_host)
    shared = cupy.from_dlpack(ours, copy=False)
    ours += 1
    assert (on_device.get().tolist(), shared.get().tolist()) == ([1, 2], [2, 3])
    flags = [ours.__dlpack__(max_version=(1, 0), copy=copy) for copy in (None, False, True)]
    assert [*map(is_marked_as_copy, flags)] == [False, False, True]
    for array, options in (
        (ours, {"dl_device": (1, 0), "copy": False}),
        (ours, {"dl_device": (2, 1)}),
        (ours[::-1], {"copy": False}),
        (CPU().zeros(2), {"copy": False}),
        (CPU().zeros(2), {"dl_device": (2, 0)}),
    ):
        with pytest.raises(BufferError):
            array.__dlpack__(**options)


@pytest.mark.skipif(np.__version__ < "2.1", reason="NumPy gained DLPack's options in 2.1")
def test_numpy_gets_a_copy_through_dlpack(arch):
    ours = arch.array([1.0, 2.0], halo=1)
    assert np.from_dlpack(ours, device="cpu").tolist() == [1, 2]
    assert is_marked_as_copy(ours.__dlpack__(max_version=(1, 0), dl_device=(1, 0)))


def test_real_cupy_keeps_its_device_while_we_use_another(emulated, cupy):
    with cupy.cuda.Device(1):
        x = cupy.array([1.0, 2.0])
    gradient = ad.grad(lambda x: (x * x).sum())(x)
    assert gradient.device.id == 1 and gradient.get().tolist() == [2, 4]
    square(CUDA(0))(out := CUDA(1).zeros(2), x, ndrange=2)
    assert out.to_numpy().tolist() == [1, 4] and cupy.from_dlpack(out).device.id == 1
    assert cupy.cuda.Device().id == 0


def test_the_gradient_of_a_real_cupy_array_is_one(cuda, cupy):
    x, weights = cupy.array([1.0, 2.0]), cupy.array([3.0, 4.0])
    gradient = ad.grad(lambda x: (x * x * weights).sum())(x)
    assert type(gradient) is type(x) and gradient.get().tolist() == [6, 16]
    out, dout, dx = (cupy.array([value, value]) for value in (0.0, 1.0, 0.0))
    run = lambda out, x: square(cuda)(out, x, ndrange=2)  # noqa: E731
    ad.autodiff(ad.Reverse, run, ad.Duplicated(out, dout), ad.Duplicated(x, dx))
    assert [a.get().tolist() for a in (out, dout, dx)] == [[1, 4], [0, 0], [2, 4]]


@pytest.mark.parametrize("snapshots", [None, 1])
def test_writes_through_real_cupy_cannot_change_the_tape(cuda, cupy, snapshots):
    factor = cuda.array([1.0, 1.0])

    def f(x):
        for n in ad.steps(3, snapshots):
            cupy.asarray(factor).set(np.full(2, n + 2.0))
            x *= factor
        return x.sum()

    assert ad.grad(f)(np.ones(2)).tolist() == [24, 24]


def test_an_active_array_cannot_leave_through_real_cupy(cuda, cupy):
    for leak in (
        lambda x: (x * cuda.zeros(2)).__cuda_array_interface__,
        lambda x: cupy.from_dlpack(x * cuda.zeros(2)),
        lambda x: cupy.from_dlpack(x * cuda.zeros(2), copy=True),
        lambda x: cupy.asarray(x * cuda.zeros(2)),
        lambda x: square(cuda)(cupy.zeros(2), x, ndrange=2),
    ):
        with pytest.raises(KernelError, match="the tape"):
            ad.grad(leak)(np.ones(2))

    weights = cupy.array([3.0, 4.0])
    assert ad.grad(lambda x: (weights * x).sum())(cuda.zeros(2)).to_numpy().tolist() == [3, 4]
