"""Uses NVIDIA's libraries, and prints the folders of the headers and the files in its memory.

Its argument is the major version of CUDA to expect. The fake driver does not run the built-in
kernels that a real NVRTC makes, so the operators' results are checked only on a real GPU.
"""

import sys

import ml_dtypes
import numpy as np
from job_parts import check_operators, files_in_memory, raises

import driver
import handrail as hr
from handrail import _native
from handrail._compile.tools import locate

check_operators("cpu")

mix = hr.load("kernels.cu", flags=[f"-DRELEASE={sys.argv[1]}"]).mix
assert str(mix.signature) == "__global__ void mix(const __half *x, __nv_bfloat16 *y, int n)"
x, y = driver.pinned(np.arange(4, dtype=np.float16)), driver.pinned(np.zeros(4, ml_dtypes.bfloat16))
mix.over(4)(x, y, 4)
assert "float16" in raises(hr.ArgumentError, mix.over(4), y, y, 4)
with driver.context():
    driver.call("cuCtxSynchronize")
assert y.tolist() == [0, 2, 4, 6]

if driver.REAL:
    check_operators("cuda")
else:
    integers, floats = np.ones((8, 8), np.int32), np.ones((8, 8))
    launches = [driver.Controls().counter("launches")]
    hr.matmul(integers, integers, device="cuda")
    launches.append(driver.Controls().counter("launches"))
    hr.rgb_gradient(np.ones((8, 8, 3), np.float32), device="cuda")
    assert 1 == launches[0] < launches[1] < driver.Controls().counter("launches")
    # NVIDIA's cuBLAS loads, with every function that is needed, and then refuses the fake driver.
    assert "cublasCreate" in raises(hr.LibraryError, hr.matmul, floats, floats, device="cuda")

print(*locate.cuda_include_dirs(beside=_native.nvrtc_path()), *files_in_memory(), sep="\n")
