"""Where the tests of bounds checks run kernels: on the CPU device, and on a GPU or the fake one."""

import itertools

import numpy as np
import pytest

import driver
import handrail as hr
import loading

GUARD = 64


class Cpu:
    device = "cpu"

    def load(self, *files, **options):
        return loading.load(*files, device=self.device, **options)

    def put(self, values):
        return np.array(values)

    def get(self, array):
        hr.synchronize()
        return self.read(array)

    def read(self, array):
        return array.copy()

    def zeros(self, count, dtype=np.float32):
        return self.put(np.zeros(count, dtype))

    def in_a_row(self, *arrays):
        """Slices of one buffer that touch, with a guard at each end; and then the buffer."""
        guard = np.full(GUARD, 77, arrays[0].dtype)
        whole = self.put(np.concatenate([guard, *arrays, guard]))
        ends = np.cumsum([GUARD, *map(len, arrays)])
        return *(whole[start:end] for start, end in itertools.pairwise(ends)), whole

    def run(self, function, *arguments):
        """Calls it, and waits for what it may report."""
        result = function(*arguments)
        hr.synchronize()
        return result


class Gpu(Cpu):
    device = "cuda"

    def put(self, values):
        return driver.DeviceArray.of(np.array(values))

    def read(self, array):
        return array.get()


ALL = [pytest.param(Cpu(), id="cpu"), pytest.param(Gpu(), id="cuda", marks=pytest.mark.cuda)]
