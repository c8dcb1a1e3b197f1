"""The special registers. Each block is a cluster of one, and each worker is a multiprocessor."""

_CLOCK = "b->services.nanoseconds()"
_LANE_BIT = "(1u << t->lane)"
_AXES = {
    "tid": "t->id[{}]",
    "ntid": "b->shape[{}]",
    "ctaid": "b->id[{}]",
    "nctaid": "b->grid[{}]",
    "clusterid": "b->id[{}]",
    "nclusterid": "b->grid[{}]",
    "cluster_ctaid": "0u",
    "cluster_nctaid": "1u",
}

FOR_BLOCK = {
    f"%{name}.{axis}": value.format(at)
    for name, value in _AXES.items()
    for at, axis in enumerate("xyz")
    if name != "tid"
} | {
    "%cluster_ctarank": "0u",
    "%cluster_nctarank": "1u",
    "%is_explicit_cluster": "0u",
    "%nwarpid": "64u",
    "%smid": "b->worker",
    "%nsmid": "b->workers",
    "%gridid": "b->grid_number",
    "%dynamic_smem_size": "b->dynamic_shared_bytes",
    "%total_smem_size": "b->shared_bytes",
    "%aggr_smem_size": "(b->shared_bytes + HR_RESERVED_SHARED)",
    "%reserved_smem_offset_begin": "0u",
    "%reserved_smem_offset_0": "0u",
    "%reserved_smem_offset_1": "64u",
    "%reserved_smem_offset_end": "(uint32_t)HR_RESERVED_SHARED",
    "%reserved_smem_offset_cap": "(uint32_t)HR_RESERVED_SHARED",
    # Cooperative groups find the grid's workspace in these.
    "%envreg1": "(uint32_t)(b->grid_workspace >> 32)",
    "%envreg2": "(uint32_t)b->grid_workspace",
}
FOR_THREAD = {f"%tid.{axis}": _AXES["tid"].format(at) for at, axis in enumerate("xyz")} | {
    "%laneid": "t->lane",
    "%warpid": "(t->index / HR_WARP)",
    "%lanemask_eq": _LANE_BIT,
    "%lanemask_lt": f"({_LANE_BIT} - 1)",
    "%lanemask_le": f"({_LANE_BIT} * 2 - 1)",
    "%lanemask_ge": f"(-{_LANE_BIT})",
    "%lanemask_gt": f"(-{_LANE_BIT} * 2)",
    "%clock": f"(uint32_t){_CLOCK}",
    "%clock_hi": f"(uint32_t)({_CLOCK} >> 32)",
    "%clock64": f"(uint64_t){_CLOCK}",
    "%globaltimer": f"(uint64_t){_CLOCK}",
    "%globaltimer_lo": f"(uint32_t){_CLOCK}",
    "%globaltimer_hi": f"(uint32_t)({_CLOCK} >> 32)",
}
