import pytest

# For a test that takes the `arch` fixture through its file, and is about the CPU's machinery.
cpu_only = pytest.mark.parametrize("arch", ["cpu"], indirect=True)
