/* The allocation calls, pools and capacity. Bytes are accounted for at the call; a stream-ordered
 * block is usable only between the moments when its stream reaches the allocation and the free. */
#include "fake_cuda/driver/state.h"

typedef struct fake_pool {
    fake_object object;
    int device;
    uint64_t used, reserved, threshold;
    uint64_t held; /* what is used, or whose free has not run */
} fake_pool;

static void trim(fake_pool *pool, uint64_t keep) {
    keep = keep > pool->held ? keep : pool->held;
    if (keep < pool->reserved) {
        fake_counts(pool->device)->reserved_bytes -= (int64_t)(pool->reserved - keep);
        pool->reserved = keep;
    }
}

void fake_trim_pools(void) {
    FAKE_EACH(fake_pool, pool, FAKE_POOL) {
        trim(pool, pool->threshold);
    }
}

static size_t available_bytes(int device) {
    size_t capacity = fake_capacity(device), taken = (size_t)fake_counts(device)->reserved_bytes;
    return capacity > taken ? capacity - taken : 0;
}

static fake_block *acquire(fake_space space, int device, fake_pool *pool, void *at, size_t bytes) {
    size_t spare = pool ? pool->reserved - pool->used : 0;
    size_t growth = bytes > spare ? bytes - spare : 0;
    if (space == FAKE_DEVICE && growth > available_bytes(device))
        return NULL;
    fake_block *block = fake_map(space, device, at, bytes);
    if (!block)
        return NULL;
    fake_counters *counts = fake_counts(device);
    if (space == FAKE_DEVICE) {
        counts->reserved_bytes += (int64_t)growth;
        counts->device_bytes += (int64_t)bytes;
        if (counts->device_bytes > counts->peak_device_bytes)
            counts->peak_device_bytes = counts->device_bytes;
    } else if (space != FAKE_MANAGED) {
        counts->pinned_bytes += (int64_t)bytes;
    }
    if (pool) {
        pool->reserved += growth;
        pool->used += bytes;
        pool->held += bytes;
    }
    block->pool = pool;
    return block;
}

static void account_free(fake_block *block) {
    fake_counters *counts = fake_counts(block->device);
    block->freed = true;
    if (block->uncounted)
        return;
    if (block->pool)
        block->pool->used -= block->bytes;
    if (block->space == FAKE_DEVICE) {
        counts->device_bytes -= (int64_t)block->bytes;
        counts->reserved_bytes -= block->pool ? 0 : (int64_t)block->bytes;
    } else if (block->space != FAKE_MANAGED) {
        counts->pinned_bytes -= (int64_t)block->bytes;
    }
}

static void release(fake_block *block) {
    if (block->pool)
        block->pool->held -= block->bytes;
    if (block->captured)
        block->usable = false;
    else
        fake_retire(block);
}

void fake_free(fake_block *block) {
    account_free(block);
    release(block);
}

int fake_allocate(fake_space space, size_t bytes, void **address) {
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    void *at = space == FAKE_REGISTERED ? *address : NULL;
    fake_block *block = acquire(space, fake_current()->device, NULL, at, bytes);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    fake_activate(block);
    *address = block->start;
    return CUDA_SUCCESS;
}

static int allocate_now(fake_space space, size_t bytes, void **address) {
    FAKE_TRY(fake_check_unsafe_call());
    return fake_allocate(space, bytes, address);
}

/* The block that starts at an address, if it is unfreed and its space is in [first, last]. */
static fake_block *block_at(const void *address, fake_space first, fake_space last) {
    fake_block *block = fake_block_near(address);
    bool found = block && block->start == address && !block->freed;
    return found && block->space >= first && block->space <= last ? block : NULL;
}

/* Waits for the current context first, except for a pool's block. */
static int free_now(fake_block *block, int error_if_null) {
    if (!block)
        return error_if_null;
    FAKE_TRY(fake_check_unsafe_call());
    account_free(block);
    if (!block->pool)
        fake_finish_context(fake_current());
    release(block);
    return CUDA_SUCCESS;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    FAKE_ENTER_CONTEXT();
    *available = available_bytes(fake_current()->device);
    *total = fake_capacity(fake_current()->device);
    return CUDA_SUCCESS;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    FAKE_ENTER_CONTEXT();
    return allocate_now(FAKE_DEVICE, bytes, address);
}

int cuMemAllocManaged(void **address, size_t bytes, unsigned flags) {
    FAKE_ENTER_CONTEXT();
    return flags == 1 || flags == 2 ? allocate_now(FAKE_MANAGED, bytes, address)
                                    : CUDA_ERROR_INVALID_VALUE;
}

int cuMemFree_v2(void *address) {
    FAKE_ENTER_CONTEXT();
    return free_now(block_at(address, FAKE_DEVICE, FAKE_MANAGED),
                    address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    FAKE_ENTER_CONTEXT();
    return flags <= 7 ? allocate_now(FAKE_PINNED, bytes, address) : CUDA_ERROR_INVALID_VALUE;
}

int cuMemFreeHost(void *address) {
    FAKE_ENTER_CONTEXT();
    return free_now(block_at(address, FAKE_PINNED, FAKE_PINNED),
                    address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

int cuMemHostRegister_v2(void *address, size_t bytes, unsigned flags) {
    FAKE_ENTER_CONTEXT();
    if (!address || !bytes || flags > 15)
        return CUDA_ERROR_INVALID_VALUE;
    if (fake_block_near(address) || fake_block_near((char *)address + bytes - 1))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    return allocate_now(FAKE_REGISTERED, bytes, &address);
}

int cuMemHostGetDevicePointer_v2(void **device, void *host, unsigned flags) {
    FAKE_ENTER_CONTEXT();
    *device = host;
    return flags || !fake_block_near(host) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

int cuMemHostUnregister(void *address) {
    FAKE_ENTER_CONTEXT();
    return free_now(block_at(address, FAKE_REGISTERED, FAKE_REGISTERED),
                    CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

int cuMemPoolCreate(void **handle, const hri_cu_pool_props *props) {
    FAKE_ENTER_DRIVER();
    if (props->allocation_type != HRI_CU_MEM_ALLOCATION_TYPE_PINNED ||
        props->location_type != HRI_CU_MEM_LOCATION_TYPE_DEVICE ||
        fake_check_device(props->location_id))
        return CUDA_ERROR_INVALID_VALUE;
    FAKE_TRY(fake_check_unsafe_call());
    fake_pool *pool = fake_create(FAKE_POOL, sizeof *pool);
    pool->device = props->location_id;
    *handle = pool->object.handle;
    return CUDA_SUCCESS;
}

int cuMemPoolSetAttribute(void *handle, int attribute, void *value) {
    FAKE_ENTER_DRIVER();
    fake_pool *pool = fake_find(FAKE_POOL, handle);
    if (!pool || attribute != HRI_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        return CUDA_ERROR_INVALID_VALUE;
    pool->threshold = *(uint64_t *)value;
    return CUDA_SUCCESS;
}

int cuMemPoolGetAttribute(void *handle, int attribute, void *value) {
    FAKE_ENTER_DRIVER();
    const fake_pool *pool = fake_find(FAKE_POOL, handle);
    if (pool && attribute == HRI_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(uint64_t *)value = pool->threshold;
    else if (pool && attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
        *(uint64_t *)value = pool->reserved;
    else if (pool && attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        *(uint64_t *)value = pool->used;
    else
        return CUDA_ERROR_INVALID_VALUE;
    return CUDA_SUCCESS;
}

int cuMemPoolTrimTo(void *handle, size_t keep) {
    FAKE_ENTER_DRIVER();
    fake_pool *pool = fake_find(FAKE_POOL, handle);
    if (!pool)
        return CUDA_ERROR_INVALID_VALUE;
    trim(pool, keep);
    return CUDA_SUCCESS;
}

static void run_allocation(void *payload) {
    fake_block *block = fake_block_near(*(void **)payload);
    if (block && !block->retired)
        fake_activate(block);
}

static void run_free(void *payload) {
    fake_block *block = fake_block_near(*(void **)payload);
    if (!block->usable)
        fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "the free of %p is not ordered after its allocation",
                   (void *)block->start);
    release(block);
}

int cuMemAllocFromPoolAsync(void **address, size_t bytes, void *pool_handle, void *stream_handle) {
    FAKE_ENTER_CONTEXT();
    fake_stream *stream;
    FAKE_TRY(fake_open_stream(stream_handle, &stream));
    fake_pool *pool = fake_find(FAKE_POOL, pool_handle);
    if (!pool)
        return CUDA_ERROR_INVALID_VALUE;
    *address = NULL;
    if (!bytes)
        return CUDA_SUCCESS;
    fake_block *block =
        acquire(FAKE_DEVICE, pool->device, stream->capture ? NULL : pool, NULL, bytes);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->captured = stream->capture != NULL;
    *address = block->start;
    fake_enqueue(stream, run_allocation, address, sizeof *address);
    return CUDA_SUCCESS;
}

int cuMemFreeAsync(void *address, void *stream_handle) {
    FAKE_ENTER_CONTEXT();
    fake_stream *stream;
    FAKE_TRY(fake_open_stream(stream_handle, &stream));
    if (!address)
        return CUDA_SUCCESS;
    fake_block *block = block_at(address, FAKE_DEVICE, FAKE_DEVICE);
    if (!block || (stream->capture && !block->captured))
        return CUDA_ERROR_INVALID_VALUE;
    account_free(block);
    fake_enqueue(stream, run_free, &address, sizeof address);
    return CUDA_SUCCESS;
}
