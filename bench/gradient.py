"""The colour gradient of a batch of 1080p images, beside NPP and PyTorch."""

import ctypes
from collections.abc import Callable, Sequence

import torch

import handrail as hr
from common import Table, copy_ms, cuda_library, gpu_ms, host_ms, race, require

BATCH = (32, 1080, 1920)
ODD = (32, 1079, 1919)
TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.uint8, torch.uint16)
SMALL = [(256, 32, 32), (1, 224, 224)]


class Pair(ctypes.Structure):
    """NppiSize and NppiPoint"""

    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_int))


class StreamContext(ctypes.Structure):
    """NppStreamContext"""

    _fields_ = (
        ("stream", ctypes.c_void_p),
        *((name, ctypes.c_int) for name in ("gpu", "sms", "sm_threads", "block_threads")),
        ("shared_bytes", ctypes.c_size_t),
        *((name, ctypes.c_int) for name in ("major", "minor", "flags", "reserved")),
    )


def npp(images: torch.Tensor, out: Sequence[torch.Tensor]) -> Callable[[], None]:
    """NPP's colour Sobel on the current stream, with the batch as one tall image."""
    cuda_library("nppc")
    function = cuda_library("nppif").nppiGradientVectorSobelBorder_32f_C3C1R_Ctx
    gpu = torch.cuda.get_device_properties(0)
    context = StreamContext(
        torch.cuda.current_stream().cuda_stream,
        0,
        gpu.multi_processor_count,
        gpu.max_threads_per_multi_processor,
        1024,
        48 << 10,
        gpu.major,
        gpu.minor,
    )
    count, height, width, _ = images.shape
    size = Pair(width, count * height)
    planes = [each for plane in out for each in (ctypes.c_void_p(plane.data_ptr()), 4 * width)]
    mask_3x3, norm_l2, replicate = 200, 2, 2
    source = ctypes.c_void_p(images.data_ptr()), 12 * width, size, Pair(0, 0)
    arguments = *source, *planes, None, 0, size, mask_3x3, norm_l2, replicate, context
    return lambda: require(function(*arguments) == 0, "NPP failed")


def compare_with_npp(ours: Sequence[torch.Tensor], theirs: Sequence[torch.Tensor]) -> None:
    """Leaves out the rows where the tall image has no border."""
    same = torch.allclose(theirs[2][:, 1:-1], ours[2][:, 1:-1], rtol=1e-3, atol=1e-2)
    require(same, "NPP's magnitude differs")


def in_pytorch(images: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, ...]:
    """The same operator from slices, which is the form that torch.compile fuses best."""
    x = images.permute(0, 3, 1, 2).to(torch.promote_types(dtype, torch.float32))
    x = torch.nn.functional.pad(x, (1, 1, 1, 1), mode="replicate")
    dx, dy = x[..., 2:] - x[..., :-2], x[..., 2:, :] - x[..., :-2, :]
    gx = dx[..., :-2, :] + dx[..., 2:, :] + 2 * dx[..., 1:-1, :]
    gy = dy[..., :-2] + dy[..., 2:] + 2 * dy[..., 1:-1]
    strength = gx * gx + gy * gy
    ix, iy, best = gx[:, 0], gy[:, 0], strength[:, 0]
    for c in (1, 2):
        take = strength[:, c] > best
        ix, iy, best = (
            torch.where(take, new[:, c], old) for new, old in ((gx, ix), (gy, iy), (strength, best))
        )
    return ix.to(dtype), iy.to(dtype), best.sqrt().to(dtype)


def measure(
    table: Table, dtype: torch.dtype, planar: bool = False, shape: tuple[int, ...] = BATCH
) -> None:
    images = (255 * torch.rand((*shape, 3), device="cuda")).to(dtype)
    if planar:
        images = images.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
    out = hr.rgb_gradient(images)
    theirs = [torch.empty_like(plane) for plane in out]
    works = {"handrail": lambda: hr.rgb_gradient(images, out=out)}
    if dtype == torch.float32 and not planar:
        works["NPP"] = npp(images, theirs)
    peers = dict(zip(works, race(gpu_ms, works.values(), rounds=9, repeats=3), strict=True))
    ours = peers.pop("handrail")

    result = out[0].dtype
    for got, expected in zip(out, in_pytorch(images, result), strict=True):
        require(
            torch.isclose(got, expected, rtol=2 * torch.finfo(result).eps).all(),
            "the gradient differs from PyTorch's",
        )
    torch.compiler.reset()
    compiled = torch.compile(in_pytorch, dynamic=False, fullgraph=True)
    peers |= {
        "PyTorch": gpu_ms(lambda: in_pytorch(images, result), repeats=3),
        "torch.compile": gpu_ms(lambda: compiled(images, result)),
    }
    if "NPP" in peers:
        compare_with_npp(out, theirs)

    case = f"{str(dtype).removeprefix('torch.')}, {' x '.join(map(str, shape))}"
    case += ", NCHW view" if planar else ""
    table.row(case, ours, peers, copy_ms(images.nbytes + 3 * out[0].nbytes))


def measure_in_a_graph(table: Table, shape: tuple[int, ...], calls: int = 50) -> None:
    """A replayed graph spends no host time on a call, so this is the kernels' time alone."""
    images = 255 * torch.rand((*shape, 3), device="cuda")
    out, theirs = ([torch.empty(shape, device="cuda") for _ in range(3)] for _ in range(2))
    source = images.flatten().clone()
    copy, stream = torch.empty_like(source), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        peer = npp(images, theirs)
    graphs = []
    for work in (lambda: hr.rgb_gradient(images, out=out), peer, lambda: copy.copy_(source)):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], stream=stream):
            for _ in range(calls):
                work()
    times = race(gpu_ms, [graph.replay for graph in graphs], rounds=5, repeats=3)
    compare_with_npp(out, theirs)
    ours, peer_ms, floor = (ms / calls for ms in times)
    table.row(f"float32, {' x '.join(map(str, shape))}, in a graph", ours, {"NPP": peer_ms}, floor)


def measure_backward(table: Table, dtype: torch.dtype, shape: tuple[int, ...]) -> None:
    images = (1 + 254 * torch.rand((*shape, 3), device="cuda")).to(dtype).requires_grad_()
    upstream = [torch.randn(shape, dtype=dtype, device="cuda") for _ in range(3)]

    def timed(results: Sequence[torch.Tensor]) -> tuple[float, torch.Tensor]:
        def backward() -> torch.Tensor:
            return torch.autograd.grad(results, images, upstream, retain_graph=True)[0]

        # After a compilation, autograd's thread takes some ten calls to get up to speed.
        return gpu_ms(backward, 49), backward().float()

    ours, got = timed(hr.rgb_gradient(images))
    torch.compiler.reset()
    with torch._functorch.config.patch(donated_buffer=False):  # or the graph cannot be retained
        peer, expected = timed(
            torch.compile(in_pytorch, dynamic=False, fullgraph=True)(images, dtype)
        )
    # Where the magnitude is 0, PyTorch's square root has no derivative.
    error = (got - expected).nan_to_num(0, 0, 0).norm() / got.norm()
    require(error < 1e-3, f"the derivative differs from PyTorch's by {error}")
    floor = copy_ms(2 * images.nbytes + 3 * upstream[0].nbytes)
    case = f"{str(dtype).removeprefix('torch.')}, {' x '.join(map(str, shape))}, backward"
    table.row(case, ours, {"torch.compile": peer}, floor)


def through_the_gpu(
    images: torch.Tensor, out: Sequence[torch.Tensor], step: int, lanes: int
) -> Callable[[], None]:
    """PyTorch's copies and NPP, on `step` images at a time, with streams that take turns."""
    slots = []
    for stream in [torch.cuda.Stream() for _ in range(lanes)]:
        with torch.cuda.stream(stream):
            source, *planes = (torch.empty_like(x[:step], device="cuda") for x in (images, *out))
            slots.append((stream, source, planes, npp(source, planes)))

    def work() -> None:
        for turn, first in enumerate(range(0, len(images), step)):
            stream, source, planes, sobel = slots[turn % lanes]
            with torch.cuda.stream(stream):
                source.copy_(images[first : first + step], non_blocking=True)
                sobel()
                for result, plane in zip(out, planes, strict=True):
                    result[first : first + step].copy_(plane, non_blocking=True)
        torch.cuda.synchronize()

    return work


def both_ways_ms(up: int, down: int) -> float:
    """The time of two copies of pinned memory at once, with so many bytes."""
    host = [torch.empty(size, dtype=torch.uint8, pin_memory=True) for size in (up, down)]
    pairs = [(host[0].cuda(), host[0]), (host[1], host[1].cuda())]
    streams = [torch.cuda.Stream() for _ in pairs]

    def work() -> None:
        for stream, (to, source) in zip(streams, pairs, strict=True):
            with torch.cuda.stream(stream):
                to.copy_(source, non_blocking=True)
        torch.cuda.synchronize()

    return host_ms(work)


def measure_host_batch(table: Table, pinned: bool) -> None:
    images = torch.empty((*BATCH, 3), pin_memory=pinned).uniform_(0, 255)
    out, theirs = ([torch.zeros(BATCH, pin_memory=pinned) for _ in range(3)] for _ in range(2))
    works = {
        "handrail": lambda: hr.rgb_gradient(images, out=out, device="cuda"),
        "NPP, whole": through_the_gpu(images, theirs, len(images), 1),
        **{f"NPP, by {step}": through_the_gpu(images, theirs, step, 3) for step in (1, 4)},
    }
    peers = dict(zip(works, race(host_ms, works.values(), rounds=3, repeats=3), strict=True))
    ours = peers.pop("handrail")
    for name in peers:
        theirs[2].zero_()
        works[name]()
        compare_with_npp(out, theirs)
    case = f"float32, {' x '.join(map(str, BATCH))}, {'pinned' if pinned else 'pageable'}"
    table.row(case, ours, peers, both_ways_ms(images.nbytes, 3 * out[0].nbytes))


def main() -> None:
    table = Table("Gradient of RGB images on the GPU", "a copy that moves as many bytes")
    for shape in (BATCH, ODD):
        for dtype in TYPES:
            measure(table, dtype, shape=shape)
    measure(table, torch.float32, planar=True)
    for shape in SMALL:
        measure(table, torch.float32, shape=shape)
    for shape in SMALL:
        measure_in_a_graph(table, shape)
    for shape in (BATCH, ODD):
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            measure_backward(table, dtype, shape)
    table = Table("Gradient of host images on the GPU", "pinned copies of them, both ways at once")
    for pinned in (False, True):
        measure_host_batch(table, pinned)


if __name__ == "__main__":
    main()
