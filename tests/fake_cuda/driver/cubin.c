/* Reads a real cubin, which is trusted to be well formed once its header is. */
#include "fake_cuda/driver/module.h"

#include <elf.h>
#include <string.h>

/* An .nv.info section is a run of records: format, attribute, 16 bits, and for FORMAT_SIZED that
 * many bytes more. */
enum {
    FORMAT_SIZED = 4,
    INFO_MAX_THREADS = 0x05,
    INFO_PARAMETER = 0x17,
    INFO_REGISTERS = 0x2f,
    INFO_LARGE_PARAMETER = 0x45,
    SYMBOL_IS_KERNEL = 0x10,
    RESERVED_SHARED = 1024, /* the system's part of a kernel's shared section on sm_90 */
};

int fake_cubin_measure(const void *image, size_t *bytes) {
    if (strncmp(image, ELFMAG, SELFMAG) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    if (header.e_machine != EM_CUDA)
        return CUDA_ERROR_INVALID_IMAGE;
    unsigned architecture = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
    if (architecture != 90)
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *bytes = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr); /* the contents come first */
    return CUDA_SUCCESS;
}

static const Elf64_Shdr *sections_of(const char *image) {
    return (const Elf64_Shdr *)(image + ((const Elf64_Ehdr *)image)->e_shoff);
}

static const Elf64_Shdr *find_section(const char *image, const char *prefix, const char *rest) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = sections_of(image);
    for (int i = 0; i < header->e_shnum; i++) {
        const char *name = image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (!strncmp(name, prefix, strlen(prefix)) && !strcmp(name + strlen(prefix), rest))
            return &sections[i];
    }
    return NULL;
}

static const Elf64_Sym *find_symbol(const char *image, const char *name, uint32_t *index) {
    const Elf64_Shdr *table = find_section(image, ".symtab", "");
    if (!table)
        return NULL;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(image + table->sh_offset);
    const char *names = image + sections_of(image)[table->sh_link].sh_offset;
    for (*index = 0; *index < table->sh_size / sizeof *symbols; ++*index)
        if (symbols[*index].st_shndx && !strcmp(names + symbols[*index].st_name, name))
            return &symbols[*index];
    return NULL;
}

static void read_record(int attribute, const uint32_t *words, uint32_t symbol,
                        fake_function *function) {
    if (attribute == INFO_MAX_THREADS) {
        function->max_threads = (int)(words[0] * words[1] * words[2]);
    } else if (attribute == INFO_REGISTERS && words[0] == symbol) {
        function->registers = (int)words[1];
    } else if (attribute == INFO_PARAMETER || attribute == INFO_LARGE_PARAMETER) {
        unsigned ordinal = words[1] & 0xffff;
        if (ordinal >= function->parameter_count)
            function->parameter_count = ordinal + 1;
        if (ordinal >= FAKE_MAX_PARAMETERS)
            return;
        function->parameters[ordinal].offset = words[1] >> 16;
        function->parameters[ordinal].bytes =
            attribute == INFO_PARAMETER ? words[2] >> 18 : words[2] & 0xffff;
    }
}

static void read_info(const char *image, const Elf64_Shdr *section, uint32_t symbol,
                      fake_function *function) {
    for (size_t at = 0; section && at < section->sh_size;) {
        const uint8_t *record = (const uint8_t *)image + section->sh_offset + at;
        size_t bytes = record[0] == FORMAT_SIZED ? (size_t)(record[2] | record[3] << 8) : 0;
        uint32_t words[3] = {0};
        memcpy(words, record + 4, bytes < sizeof words ? bytes : sizeof words);
        if (bytes)
            read_record(record[1], words, symbol, function);
        at += 4 + bytes;
    }
}

bool fake_cubin_kernel(const char *image, fake_function *function) {
    uint32_t index;
    const Elf64_Sym *symbol = find_symbol(image, function->name, &index);
    if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
        !(symbol->st_other & SYMBOL_IS_KERNEL))
        return false;
    read_info(image, find_section(image, ".nv.info", ""), index, function);
    read_info(image, find_section(image, ".nv.info.", function->name), index, function);
    const Elf64_Shdr *shared = find_section(image, ".nv.shared.", function->name);
    if (shared && shared->sh_size > RESERVED_SHARED)
        function->static_shared = (int)shared->sh_size - RESERVED_SHARED;
    /* A thread takes registers in eights, and a block takes warps in fours. */
    int granule = 4 * FAKE_WARP;
    int threads = FAKE_REGISTERS / ((function->registers + 7) / 8 * 8) / granule * granule;
    if (threads < function->max_threads)
        function->max_threads = threads;
    return function->parameter_count <= FAKE_MAX_PARAMETERS;
}

fake_bytes fake_cubin_ptx(const char *image) {
    static const char prefix[] = ".nv_debug_ptx_txt";
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = sections_of(image);
    fake_bytes text = {fake_calloc(header->e_shoff), 0};
    for (int i = 0; i < header->e_shnum; i++) {
        const char *name = image + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strncmp(name, prefix, strlen(prefix)) != 0)
            continue;
        memcpy(text.data + text.size, image + sections[i].sh_offset, sections[i].sh_size);
        text.size += sections[i].sh_size;
    }
    return text;
}
