"""The limits on threads and memory that a control group sets."""

import pytest

from undertow.kernels import CPU
from undertow.kernels.backends.cpu.runtime import limits

VERSION_1 = {
    "cpu/job/cpu.cfs_quota_us": "150000",
    "cpu/job/cpu.cfs_period_us": "100000",
    "cpu/job/step/cpu.cfs_quota_us": "-1",
    "cpu/job/step/cpu.cfs_period_us": "100000",
    "memory/job/step/memory.limit_in_bytes": "1000000",
    "memory/memory.limit_in_bytes": "9223372036854771712",
}
VERSION_2 = {
    "job/cpu.max": "150000 100000",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": "1000000",
    "job/step/memory.max": "max",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n", VERSION_1),
        ("0::/job/step\n", VERSION_2),
        # A container sees its own group as the root.
        ("0::/a job\n", {"a job/cpu.max": "150000 100000", "a job/memory.max": "1000000"}),
        ("0::/elsewhere\n", {"cpu.max": "150000 100000", "memory.max": "1000000"}),
    ],
)
def test_the_limits_of_a_control_group_and_its_ancestors(tmp_path, monkeypatch, membership, files):
    for name, text in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(limits, "HIERARCHY", tmp_path)
    monkeypatch.setattr(limits, "usable_cores", lambda: set(range(64)))
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert (limits.available_threads(), CPU().capacity()) == (2, 1e6)
