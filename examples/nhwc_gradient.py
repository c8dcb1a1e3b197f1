"""Calls the template kernel of nhwc_gradient.cu in half, float and double. It needs no nvcc."""

from pathlib import Path
from typing import Literal

import torch

import handrail as hr


def main() -> None:
    device: Literal["cuda", "cpu"] = "cuda" if torch.cuda.is_available() else "cpu"
    mod = hr.load(Path(__file__).with_suffix(".cu"), device=device)
    print(mod.gradient.signature)

    for dtype in (torch.float16, torch.float32, torch.float64):
        images = torch.randint(0, 256, (3, 45, 70, 3), device=device).to(dtype)
        ix, iy, magnitude = torch.empty(3, *images.shape[:3], dtype=dtype, device=device)
        mod.gradient.over(ix.shape)(images, ix, iy, magnitude, *images.shape)
        torch.testing.assert_close((ix, iy, magnitude), hr.rgb_gradient(images, kernel="central"))
        print(f"{dtype} matches hr.rgb_gradient.")


if __name__ == "__main__":
    main()
