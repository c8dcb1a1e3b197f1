"""An ATen extension for the gradient of NHWC images, dispatched over half, float and double."""

from pathlib import Path

import torch

import handrail as hr
from handrail.cpp_extension import load


def main() -> None:
    extension = load("nhwc_gradient", [Path(__file__).with_suffix(".cu")])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    for dtype in (torch.float16, torch.float32, torch.float64):
        images = torch.randint(0, 256, (3, 45, 70, 3), device=device).to(dtype)
        expected = hr.rgb_gradient(images, kernel="central")
        torch.testing.assert_close(extension.gradient(images), list(expected))
        print(f"{dtype} matches hr.rgb_gradient.")


if __name__ == "__main__":
    main()
