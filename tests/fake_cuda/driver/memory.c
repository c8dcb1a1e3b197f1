/* The address space. Each block has its own mapping, between guard pages. Device blocks have no
 * access rights, except while work that uses them is running. */
#include "fake_cuda/driver/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* A device block starts this far into a page, so that it has no more than the promised
     * alignment. */
    DEVICE_OFFSET = 256,
    /* This many freed blocks keep their addresses, so that a late use is recognised. */
    RETIRED_LIMIT = 128,
    MAP_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

static fake_block *blocks;
static fake_block *retired[RETIRED_LIMIT];
static size_t retired_count;
static bool any_exposed;

static size_t page_bytes(void) {
    return (size_t)getpagesize();
}

static size_t offset_of(fake_space space) {
    return page_bytes() + (space == FAKE_DEVICE ? DEVICE_OFFSET : 0);
}

static char *mapping_of(const fake_block *block) {
    return block->start - offset_of(block->space);
}

static size_t mapped_bytes(fake_space space, size_t bytes) {
    return ((offset_of(space) + bytes - 1) / page_bytes() + 2) * page_bytes();
}

static void protect(const fake_block *block, int rights) {
    size_t bytes = mapped_bytes(block->space, block->bytes) - 2 * page_bytes();
    if (mprotect(mapping_of(block) + page_bytes(), bytes, rights))
        abort();
}

fake_block *fake_map(fake_space space, int device, void *borrowed, size_t bytes) {
    char *start = borrowed;
    if (!borrowed) {
        if (bytes > SIZE_MAX / 2)
            return NULL;
        start = mmap(NULL, mapped_bytes(space, bytes), PROT_NONE, MAP_FLAGS, -1, 0);
        if (start == MAP_FAILED)
            return NULL;
        start += offset_of(space);
    }
    fake_block *block = fake_calloc(sizeof *block);
    *block =
        (fake_block){blocks, start, bytes, space, .device = device, .borrowed = borrowed != NULL};
    return blocks = block;
}

/* The pattern is a NaN in every floating-point type. */
void fake_fill_garbage(void *start, size_t bytes) {
    size_t done = bytes < 2 ? bytes : 2;
    memcpy(start, "\xf7\xff", done);
    for (; done < bytes; done *= 2)
        memcpy((char *)start + done, start, done < bytes - done ? done : bytes - done);
}

void fake_activate(fake_block *block) {
    block->usable = true;
    if (block->borrowed)
        return;
    protect(block, PROT_READ | PROT_WRITE);
    fake_fill_garbage(block->start, block->bytes);
    if (block->space == FAKE_DEVICE)
        protect(block, PROT_NONE);
}

static void forget(fake_block *block) {
    fake_block **link = &blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    if (!block->borrowed)
        munmap(mapping_of(block), mapped_bytes(block->space, block->bytes));
    free(block);
}

void fake_retire(fake_block *block) {
    if (block->borrowed) {
        forget(block);
        return;
    }
    block->usable = false;
    block->retired = true;
    if (mmap(mapping_of(block), mapped_bytes(block->space, block->bytes), PROT_NONE,
             MAP_FLAGS | MAP_FIXED, -1, 0) == MAP_FAILED)
        abort();
    fake_block **slot = &retired[retired_count++ % RETIRED_LIMIT];
    if (*slot)
        forget(*slot);
    *slot = block;
}

bool fake_block_holds(const fake_block *block, const void *address, size_t bytes) {
    uintptr_t offset = (uintptr_t)address - (uintptr_t)block->start;
    return offset < block->bytes && bytes <= block->bytes - offset;
}

fake_block *fake_block_near(const void *address) {
    for (fake_block *block = blocks; block; block = block->next)
        if (block->borrowed ? fake_block_holds(block, address, 1)
                            : (uintptr_t)address - (uintptr_t)mapping_of(block) <
                                  mapped_bytes(block->space, block->bytes))
            return block;
    return NULL;
}

bool fake_any_block_starts_in(const void *address, size_t bytes) {
    const fake_block *block = blocks;
    while (block && (uintptr_t)block->start - (uintptr_t)address >= bytes)
        block = block->next;
    return block != NULL;
}

fake_block *fake_block_of_context(int device) {
    fake_block *block = blocks;
    while (block && (block->device != device || block->freed || block->pool || block->captured))
        block = block->next;
    return block;
}

void fake_expose(fake_block *block) {
    if (block->space == FAKE_DEVICE && !block->borrowed && !block->exposed) {
        protect(block, PROT_READ | PROT_WRITE);
        any_exposed = block->exposed = true;
    }
}

fake_block *fake_reach(const char *who, const void *address, size_t bytes, bool any_device) {
    fake_block *block = fake_block_near(address);
    if (!block) {
        fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                   "%s touched %zu bytes at %p, which is pageable host memory or no memory", who,
                   bytes, address);
        return NULL;
    }
    const char *problem = NULL;
    if (!fake_block_holds(block, address, bytes))
        problem = "out of bounds";
    else if (!block->usable)
        problem = "freed, or not yet allocated in stream order";
    else if (block->space == FAKE_DEVICE && block->device != fake_running()->device && !any_device)
        problem = "on another device";
    if (problem) {
        fake_fault(CUDA_ERROR_ILLEGAL_ADDRESS,
                   "%s touched %zu bytes at offset %td of the %zu at %p: %s", who, bytes,
                   (const char *)address - block->start, block->bytes, (void *)block->start,
                   problem);
        return NULL;
    }
    fake_expose(block);
    return block;
}

void fake_conceal(void) {
    for (fake_block *block = blocks; any_exposed && block; block = block->next)
        if (block->exposed) {
            protect(block, PROT_NONE);
            block->exposed = false;
        }
    any_exposed = false;
}

static int describe(const fake_block *block, const void *address, int attribute, void *value) {
    bool on_device = block && block->space <= FAKE_MANAGED;
    switch (attribute) {
    case HRI_CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(int *)value = on_device ? HRI_CU_MEMORYTYPE_DEVICE : block ? HRI_CU_MEMORYTYPE_HOST : 0;
        break;
    case HRI_CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(int *)value = block && block->space == FAKE_MANAGED;
        break;
    case HRI_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = block ? block->device : 0;
        break;
    case HRI_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(void **)value = block ? block->start : NULL;
        break;
    case HRI_CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = block ? block->bytes : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(const void **)value = block ? address : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(const void **)value = block && block->space != FAKE_DEVICE ? address : NULL;
        break;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, const void *address) {
    FAKE_ENTER_DRIVER();
    const fake_block *block = fake_block_near(address);
    if (block && (block->freed || !fake_block_holds(block, address, 1)))
        block = NULL;
    for (unsigned i = 0; i < count; i++)
        FAKE_TRY(describe(block, address, attributes[i], values[i]));
    return CUDA_SUCCESS;
}
