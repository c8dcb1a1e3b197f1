/* The compile cache: a private folder of files, shared by every process of one user.
 *
 * The folder is HANDRAIL_CACHE_DIR, or else handrail under XDG_CACHE_HOME or ~/.cache. An entry is
 * its payload followed by its key and a checksum, so a shared object can be opened in place. It is
 * published by rename, so there are no locks, and a killed writer leaves nothing half done. The
 * least recently used entries go once the folder passes HANDRAIL_CACHE_MB (default 1024).
 * The cache is disposable: every problem with it is a miss, never an error. */
#pragma once

#include <limits.h>

#include "core/status.h"

typedef struct hri_bytes {
    const void *data;
    size_t size;
} hri_bytes;

/* Creates the folder if need be. False, with a message, if that fails or others can write to it. */
HRI_EXPORT bool hri_cache_folder(char folder[PATH_MAX]);

/* The file that holds, or would hold, the entry for `key`. */
HRI_EXPORT bool hri_cache_path(hri_bytes key, char path[PATH_MAX]);

/* The payload, for the caller to free, or NULL if the entry is missing or damaged. */
HRI_EXPORT void *hri_cache_get(hri_bytes key, size_t *size);

/* Whether the entry has just this payload. That is quicker than getting it. */
HRI_EXPORT bool hri_cache_holds(hri_bytes key, hri_bytes payload);

/* Returns whether the entry was stored. */
HRI_EXPORT bool hri_cache_put(hri_bytes key, hri_bytes payload);

typedef struct hri_cache_usage {
    int64_t entries, bytes, limit;
} hri_cache_usage;

/* Removes the oldest entries until at most `bytes` remain, and reports what is left.
 * Files that the cache did not write are never touched. */
HRI_EXPORT hri_cache_usage hri_cache_trim(int64_t bytes);
