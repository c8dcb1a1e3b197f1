#include "core/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "core/portable.h"

#define SUFFIX ".hrcache"
#define NAME_DIGITS 16
#define ABANDONED_SECONDS 3600

typedef struct trailer {
    uint64_t payload_size, key_size, checksum;
} trailer;

static uint64_t mix(uint64_t state) {
    state *= UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 29;
}

/* Detects damage and spreads file names. Keys are compared whole, so collisions are only misses.
 * One round of mixing would turn a flipped top bit into two, which the next word could undo. */
static uint64_t hash(hri_bytes bytes) {
    uint64_t state = bytes.size;
    for (size_t at = 0; at < bytes.size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes.data + at, bytes.size - at < 8 ? bytes.size - at : 8);
        state = mix(mix(state ^ word));
    }
    return state;
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int64_t size_limit(void) {
    const char *text = setting("HANDRAIL_CACHE_MB");
    long megabytes = text ? strtol(text, NULL, 10) : 0;
    return (megabytes > 0 && megabytes < INT32_MAX ? megabytes : 1024) * (INT64_C(1) << 20);
}

static void make_folders(char *folder) {
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0700);
        *slash = '/';
    }
    mkdir(folder, 0700);
}

bool hri_cache_folder(char folder[PATH_MAX]) {
    const char *base = setting("HANDRAIL_CACHE_DIR"), *rest = "";
    if (!base && (base = setting("XDG_CACHE_HOME")))
        rest = "/handrail";
    if (!base && (base = setting("HOME")))
        rest = "/.cache/handrail";
    if (!base || snprintf(folder, PATH_MAX, "%s%s", base, rest) > PATH_MAX - 64)
        return HRI_FAIL(false, "There is no folder for the compile cache. Set HANDRAIL_CACHE_DIR.");
    struct stat info;
    if (stat(folder, &info) != 0)
        make_folders(folder);
    if (stat(folder, &info) != 0 || !S_ISDIR(info.st_mode))
        return HRI_FAIL(false, "The cache folder %s cannot be created. Set HANDRAIL_CACHE_DIR.",
                        folder);
    if (info.st_uid != geteuid() || (info.st_mode & (S_IWGRP | S_IWOTH)))
        return HRI_FAIL(false,
                        "The cache folder %s is not used, because other users can write to it. "
                        "Make it yours with mode 700, or set HANDRAIL_CACHE_DIR.",
                        folder);
    return true;
}

bool hri_cache_path(hri_bytes key, char path[PATH_MAX]) {
    if (!hri_cache_folder(path))
        return false;
    size_t length = strlen(path);
    snprintf(path + length, PATH_MAX - length, "/%016" PRIx64 SUFFIX, hash(key));
    return true;
}

/* The trailer must agree with the file's size before anything is allocated. */
static bool read_trailer(int file, hri_bytes key, trailer *tail) {
    struct stat info;
    if (fstat(file, &info) != 0 || info.st_size < (off_t)(key.size + sizeof *tail))
        return false;
    off_t start = info.st_size - (off_t)sizeof *tail;
    return pread(file, tail, sizeof *tail, start) == sizeof *tail && tail->key_size == key.size &&
           tail->payload_size == (uint64_t)start - key.size && info.st_size <= size_limit();
}

static char *read_payload(int file, hri_bytes key, trailer tail) {
    size_t size = tail.payload_size + key.size;
    char *content = malloc(size + 1);
    if (content && read(file, content, size) == (ssize_t)size &&
        memcmp(content + tail.payload_size, key.data, key.size) == 0 &&
        tail.checksum == hash((hri_bytes){content, tail.payload_size}))
        return content;
    free(content);
    return NULL;
}

static int open_entry(hri_bytes key) {
    char path[PATH_MAX];
    return hri_cache_path(key, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
}

void *hri_cache_get(hri_bytes key, size_t *size) {
    int file = open_entry(key);
    if (file < 0)
        return NULL;
    trailer tail;
    char *payload = read_trailer(file, key, &tail) ? read_payload(file, key, tail) : NULL;
    if (payload) {
        *size = tail.payload_size;
        futimens(file, NULL);
    }
    close(file);
    return payload;
}

static bool goes_on_with(int file, hri_bytes expected) {
    char piece[1 << 14];
    for (size_t at = 0; at < expected.size; at += sizeof piece) {
        const size_t size = expected.size - at < sizeof piece ? expected.size - at : sizeof piece;
        if (read(file, piece, size) != (ssize_t)size ||
            memcmp(piece, (const char *)expected.data + at, size) != 0)
            return false;
    }
    return true;
}

bool hri_cache_holds(hri_bytes key, hri_bytes payload) {
    int file = open_entry(key);
    if (file < 0)
        return false;
    trailer tail;
    const bool holds = read_trailer(file, key, &tail) && tail.payload_size == payload.size &&
                       goes_on_with(file, payload) && goes_on_with(file, key);
    if (holds)
        futimens(file, NULL);
    close(file);
    return holds;
}

bool hri_cache_put(hri_bytes key, hri_bytes payload) {
    char path[PATH_MAX], draft[PATH_MAX + 8];
    if (!hri_cache_path(key, path))
        return false;
    const int64_t bytes = (int64_t)(payload.size + key.size + sizeof(trailer)),
                  room = size_limit() - bytes;
    if (room < 0)
        return false;
    hri_cache_trim(room);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return false;
    trailer tail = {payload.size, key.size, hash(payload)};
    const struct iovec parts[] = {
        {(void *)payload.data, payload.size}, {(void *)key.data, key.size}, {&tail, sizeof tail}};
    bool stored = writev(file, parts, 3) == bytes;
    stored = close(file) == 0 && stored && rename(draft, path) == 0;
    if (!stored)
        unlink(draft);
    return stored;
}

typedef struct entry {
    char name[NAME_DIGITS + sizeof SUFFIX];
    int64_t bytes;
    double used;
} entry;

static int oldest_first(const void *left, const void *right) {
    double a = ((const entry *)left)->used, b = ((const entry *)right)->used;
    return (a > b) - (a < b);
}

/* Lists the entries, and removes the drafts of writers that died. */
static entry *list_entries(DIR *folder, hri_cache_usage *usage) {
    entry *entries = NULL;
    for (const struct dirent *file; (file = readdir(folder));) {
        const char *name = file->d_name;
        struct stat info;
        if (strspn(name, "0123456789abcdef") != NAME_DIGITS ||
            strncmp(name + NAME_DIGITS, SUFFIX, strlen(SUFFIX)) != 0 ||
            fstatat(dirfd(folder), name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (strlen(name) >= sizeof entries->name) {
            if (difftime(time(NULL), info.st_mtime) > ABANDONED_SECONDS)
                unlinkat(dirfd(folder), name, 0);
            continue;
        }
        entry *grown = reallocarray(entries, (size_t)usage->entries + 1, sizeof *entries);
        if (!grown)
            break;
        entries = grown;
        entry *added = &entries[usage->entries++];
        memcpy(added->name, name, sizeof added->name);
        /* A sparse file may have any size, and the sum must not overflow. */
        added->bytes = hri_min(info.st_size, INT64_MAX - usage->bytes);
        added->used = (double)info.st_mtim.tv_sec + (double)info.st_mtim.tv_nsec * 1e-9;
        usage->bytes += added->bytes;
    }
    return entries;
}

hri_cache_usage hri_cache_trim(int64_t bytes) {
    hri_cache_usage usage = {.limit = size_limit()};
    char path[PATH_MAX];
    DIR *folder = hri_cache_folder(path) ? opendir(path) : NULL;
    if (!folder)
        return usage;
    entry *entries = list_entries(folder, &usage);
    int64_t count = usage.entries;
    if (entries && (usage.bytes > bytes || bytes == 0)) {
        qsort(entries, (size_t)count, sizeof *entries, oldest_first);
        for (int64_t i = 0; i < count && (usage.bytes > bytes || bytes == 0); i++) {
            if (unlinkat(dirfd(folder), entries[i].name, 0) == 0 || errno == ENOENT) {
                usage.bytes -= entries[i].bytes;
                usage.entries--;
            }
        }
    }
    free(entries);
    closedir(folder);
    return usage;
}
