import contextlib
import functools

import pytest

import handrail as hr
import loading
import places


@pytest.fixture(params=places.ALL)
def place(request):
    yield request.param
    with contextlib.suppress(hr.BoundsError):  # or a failed test would fail the next
        hr.synchronize()


@functools.cache
def _overruns(place):
    loading.kernels()  # It skips where CUDA's headers are missing.
    return place.load(loading.SOURCES / "overruns.cu")


@pytest.fixture
def overruns(place):
    return _overruns(place)
