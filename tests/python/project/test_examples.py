"""The examples check their own results on a GPU, or else on the CPU device."""

import importlib.util

import pytest

import driver
import loading

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def run_example(name):
    loading.real_nvrtc()
    done = loading.python(driver.ROOT / "examples" / name, HANDRAIL_LIBRARY_PATH="")
    assert done.returncode == 0, done.stderr
    return done.stdout


@loading.needs_nvcc
def test_integer_matmul():
    shown = run_example("int_matmul.py")
    assert "a has dtype int64" in shown
    assert "The product is exact" in shown


@loading.needs_nvcc
def test_integer_matmul_as_an_extension():
    shown = run_example("extensions/int_matmul.py")
    assert "The product is exact" in shown
    assert shown.count("A mistake is refused") == 2 + driver.REAL


@pytest.mark.parametrize("folder", ["", pytest.param("extensions/", marks=loading.needs_nvcc)])
def test_template_gradient(folder):
    shown = run_example(f"{folder}nhwc_gradient.py")
    assert shown.count("matches hr.rgb_gradient") == 3
