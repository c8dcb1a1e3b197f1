import contextlib
import functools
import gc
import os
import resource
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

import backends
import driver
import extensions
import handrail as hr
import loading

os.environ.setdefault("HANDRAIL_CACHE_DIR", str(driver.ROOT / "build" / "cache"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
if not driver.REAL:
    os.environ["HANDRAIL_LIBRARY_PATH"] = str(driver.FAKE_FOLDER)
    os.environ["JAX_PLATFORMS"] = "cpu"
    # PyTorch finds cuBLAS and NVRTC by their sonames, which the fakes share, so it must load first.
    with contextlib.suppress(ImportError):
        import torch  # noqa: F401

# The tests of stack overflow need a limit, whatever the shell's is.
_soft, _hard = resource.getrlimit(resource.RLIMIT_STACK)
if _soft == resource.RLIM_INFINITY or _soft > 8 << 20:
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, _hard))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

MARKS = {
    "gpu": (driver.REAL, "needs a real GPU"),
    "cuda": (driver.REAL or driver.FAKE, "needs a GPU, or NVRTC for the fake CUDA"),
    "fake": (driver.FAKE, "needs the fake CUDA (HANDRAIL_TEST_CUDA=fake) and NVRTC"),
}


def pytest_configure(config):
    for name, (_, reason) in MARKS.items():
        config.addinivalue_line("markers", f"{name}: {reason}")


def pytest_collection_modifyitems(items):
    for item in items:
        if "fake" in item.fixturenames:
            item.add_marker("fake")
        for name, (available, reason) in MARKS.items():
            if item.get_closest_marker(name) and not available:
                item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collection_finish():
    """Or each collection of garbage would walk all the frameworks' objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _real_nvrtc_for_loads():
    """hr.load keeps the first NVRTC that it finds, which must not be the fake one."""
    if driver.FAKE:
        loading.real_nvrtc()


@pytest.fixture(autouse=True)
def _narrow_jax_afterwards():
    """backends.Jax turns 64-bit types on for the process, which the next test must not see."""
    yield
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_enable_x64", False)


@pytest.fixture(autouse=True)
def _hold_garbage_on_the_fake(request):
    """Freeing an earlier test's array runs the fake's queued work, and shows in its counts."""
    if request.node.get_closest_marker("fake"):
        gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=backends.ALL)
def backend(request):
    return request.param()


@pytest.fixture(params=backends.MUTABLE)
def mutable(request):
    """The back ends whose arrays can be written."""
    return request.param()


@pytest.fixture
def fake():
    """The fake CUDA's controls, with nothing cached and the counts at zero."""
    controls = driver.Controls()
    hr.release_workspace()
    controls.reset()
    yield controls
    controls.set_capacity(0)
    controls.reset()


@pytest.fixture
def run_python():
    """Runs a script in a new process, which must succeed, and returns what it printed."""

    def run(script, **environment):
        path = os.pathsep.join(sys.path)
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module", params=extensions.ROUTES)
def extension(request):
    """extensions.extension, once for each route. `extension.keywords["headers"]` says which."""
    return functools.partial(extensions.extension, headers=request.param)
