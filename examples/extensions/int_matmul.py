"""An int32 x int32 -> float32 launcher behind a pybind11 wrapper, and the slips that are caught."""

from pathlib import Path

import torch

import handrail as hr
from handrail.cpp_extension import load


def main() -> None:
    here = Path(__file__).parent
    extension = load("int_matmul", [here / "int_matmul.cpp", here.parent / "int_matmul.cu"])
    print(extension.multiply.__doc__)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    a = torch.randint(1, 10, (100, 200), dtype=torch.int32, device=device)
    b = torch.randint(1, 10, (200, 300), dtype=torch.int32, device=device)
    misplaced = [a.cpu()] if a.is_cuda else []
    for wrong in (a.long(), a.T.contiguous().T, *misplaced):
        try:
            extension.multiply(wrong, b)
        except hr.ArgumentError as error:
            print(f"A mistake is refused: {error}")

    assert torch.equal(extension.multiply(a, b).double(), a.double() @ b.double())
    print("The product is exact.")


if __name__ == "__main__":
    main()
