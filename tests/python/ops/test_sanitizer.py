"""Every built-in kernel under compute-sanitizer. As a script, this is the work it checks."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import handrail as hr
from backends import route
from driver import DeviceArray
from handrail._ops.gradient import GRADIENT_BACKWARD
from references import random


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_kernels_are_clean(tool):
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    command = [
        "compute-sanitizer",
        f"--tool={tool}",
        "--error-exitcode=9",
        "--kernel-name=kne=run",
        sys.executable,
        __file__,
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SUMMARY: 0 " in done.stdout


def work():
    """Each array has an allocation of exactly its size, so that a stray access shows."""
    rng = np.random.default_rng(1)

    def array(shape, dtype, order="C"):
        return DeviceArray.of(np.asarray(random(rng, shape, dtype), order=order))

    for m, k, n in [(67, 12100, 83), (131, 37, 259), (3, 9001, 2), (2, 300, 301)]:
        for dtype, result, order in [("int32", "float32", "C"), ("int64", "int64", "F")]:
            hr.matmul(array((m, k), dtype, order), array((k, n), dtype, order), dtype=result).get()
    for name, dtype in [
        ("fused limbs", "int32"),
        ("residues", "float32"),
        ("residues", "complex64"),
    ]:
        for m, order in [(13, "C"), (67, "F")]:
            with route(name):
                hr.matmul(array((m, 1101), dtype, order), array((1101, 131), dtype, order)).get()
    for order in "CF":
        with route("fused limbs"):
            hr.matmul(array((70, 76), "int32", order), array((76, 66), "int32", order)).get()
    hr.matmul(array((515, 13), "int32"), array((13, 1027), "int32")).get()
    product = hr.matmul(array((33, 47), "int8"), array((47, 5), "complex64"), dtype="complex128")
    hr.view(product)[::2, 1:].to_numpy()

    for shape, dtype in [
        ((2, 9, 36, 3), "float32"),
        ((2, 11, 62, 3), "float16"),
        ((1, 5, 61, 6), "float64"),
    ]:
        for images in (array(shape, dtype), array((shape[0], shape[3], *shape[1:3]), dtype)):
            axis = -1 if images.shape == shape else 1
            for border in ("replicate", "reflect101"):
                keywords = {"kernel": "sobel", "border": border, "channel_axis": axis}
                planes = hr.rgb_gradient(images, **keywords)
                pulled = array(images.shape, dtype)
                GRADIENT_BACKWARD.run((images, *planes), pulled, {**keywords, "combine": "dizenzo"})
                pulled.get()
    for width, dtype in [(1021, "uint8"), (1022, "float16"), (1023, "float32")]:
        hr.rgb_gradient(array((3, 1371, width, 3), dtype))[0].get()


if __name__ == "__main__":
    work()
