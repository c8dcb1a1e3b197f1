"""A kernel and its mistakes, then three timed workloads. It uses the GPU if there is one."""

import importlib.util
import textwrap
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import skimage.data
from PIL import Image

import handrail as hr

PICTURE = Path(__file__).resolve().parent.parent / "build" / "gradient.png"
KERNELS = Path(__file__).with_suffix(".cu")


def pick_device() -> tuple[str, Callable[[Any], Any]]:
    """Where to compute, and how to move a NumPy array there if a GPU framework is installed."""
    try:
        hr.matmul(np.ones((1, 1)), np.ones((1, 1)), device="cuda:0")
    except hr.NoDeviceError as error:
        print(f"Running on the CPU. {error}\n")
        return "cpu", np.asarray
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            return "cuda:0", lambda x: torch.from_numpy(x).cuda()
    return "cuda:0", np.asarray


def timed(title: str, device: str, work: Callable[[], Any]) -> Any:
    """Runs `work` until it is warm, and prints how long it then takes."""
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        first = hr.view(result[0] if isinstance(result, tuple) else result)
        first[0, 0]  # reading an element waits for the GPU
        elapsed = time.perf_counter() - start
    print(f"{title}\n  {1e3 * elapsed:.2f} ms on {device}, with the arrays on {first.device}")
    return result


def check(correct: object, claim: str) -> None:
    if not correct:
        raise SystemExit(f"  WRONG, where it should be: {claim}")
    print(f"  checked: {claim}\n")


def integer_product(device: str, place: Callable[[Any], Any], n: int) -> None:
    a, b = np.random.default_rng(0).integers(1, 10, (2, n, n), np.int32)
    x, y = place(a), place(b)
    title = f"int32 @ int32 -> float32, n = {n}"
    c = hr.view(timed(title, device, lambda: hr.matmul(x, y, dtype="float32", device=device)))
    print(f"  c[0, 0] = {c[0, 0]}")
    check((c.to_numpy() == a.astype(float) @ b.astype(float)).all(), "equal to the exact sums")


def photograph_gradient(device: str, place: Callable[[Any], Any]) -> None:
    photo = skimage.data.astronaut()
    image = place(photo)
    title = f"Colour gradient of a photograph, {photo.shape}"
    magnitude = hr.view(
        timed(title, device, lambda: hr.rgb_gradient(image, device=device))[2]
    ).to_numpy()
    PICTURE.parent.mkdir(exist_ok=True)
    Image.fromarray((255 * np.sqrt(magnitude / magnitude.max())).astype(np.uint8)).save(PICTURE)
    print(f"  saved as {PICTURE}")
    gx, gy = (
        cv2.Sobel(photo, cv2.CV_64F, 1 - y, y, borderType=cv2.BORDER_REPLICATE) for y in (0, 1)
    )
    check(np.allclose(magnitude, np.hypot(gx, gy).max(-1)), "equal to OpenCV's strongest channel")


def host_gemm(device: str, n: int) -> None:
    a, b, c = np.random.default_rng(1).standard_normal((3, n, n), np.float32)
    timed(f"float32 GEMM on NumPy arrays, n = {n}", device, lambda: hr.gemm(a, b, c, device=device))
    check(np.allclose(c, a @ b, atol=1e-2), "equal to NumPy's, to within rounding")


def caught(title: str, expected: type[hr.Error], mistake: Callable[[], object]) -> None:
    print(title)
    try:
        mistake()
    except expected as error:
        print(textwrap.indent(f"{expected.__name__}: {error}\n", "  "))
    else:
        raise SystemExit("  WRONG: the mistake was not caught")


def own_kernels() -> None:
    """They run on the CPU on any machine, since that is where races are found."""
    print(f"Your own kernel, from {KERNELS.name}, on the CPU")
    mod = hr.load(KERNELS, device="cpu")
    x, sums = np.random.default_rng(2).random(1024, np.float32), np.zeros(8, np.float32)
    mod.block_sums[8, 128](x, sums)
    check(np.allclose(sums, x.reshape(8, 128).sum(1)), "equal to NumPy's sums")
    launch, racing = mod.block_sums[8, 128], mod.block_sums_unsynchronised[8, 128]
    caught("The same, given float64", hr.ArgumentError, lambda: launch(x.astype(float), sums))
    caught("With an output that is too short", hr.BoundsError, lambda: launch(x, sums[:7]))
    caught("With a barrier left out", hr.RaceError, lambda: racing(x, sums))


def main() -> None:
    own_kernels()
    device, place = pick_device()
    n = 1024 if device == "cpu" else 4096
    integer_product(device, place, n)
    photograph_gradient(device, place)
    host_gemm(device, n)


if __name__ == "__main__":
    main()
