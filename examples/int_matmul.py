"""Calls the host launcher of int_matmul.cu on PyTorch tensors, with no wrapper."""

from pathlib import Path
from typing import Literal

import torch

import handrail as hr


def main() -> None:
    device: Literal["cuda", "cpu"] = "cuda" if torch.cuda.is_available() else "cpu"
    mod = hr.load(Path(__file__).with_suffix(".cu"), device=device)
    print(mod.launch_matmul.signature)
    launch = mod.launch_matmul.declare(sizes={"a": "m*k", "b": "k*n", "c": "m*n"})

    m, k, n = 100, 200, 300
    a = torch.randint(1, 10, (m, k), dtype=torch.int32, device=device)
    b = torch.randint(1, 10, (k, n), dtype=torch.int32, device=device)
    c = torch.empty(m, n, device=device)

    try:
        launch(a.long(), b, c, m, k, n)
    except hr.ArgumentError as error:
        print(f"A mistake is refused: {error}")

    first = launch(a, b, c, m, k, n)
    expected = a.double() @ b.double()
    assert first == expected[0, 0] and torch.equal(c.double(), expected)
    print(f"The product is exact, and c[0] is {first}.")


if __name__ == "__main__":
    main()
