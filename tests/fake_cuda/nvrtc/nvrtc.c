/* NVRTC's entry points. The real NVRTC makes the PTX, in another process. */
#include "fake_cuda/driver/translate.h"
#include "fake_cuda/settings.h"

#include <stdlib.h>
#include <string.h>

typedef struct fake_program {
    fake_object object;
    fake_bytes files; /* the names and texts of the source and the headers */
    char *log;
    fake_bytes cubin;
} fake_program;

#define ENTER_PROGRAM(program, handle)                             \
    FAKE_ENTER(NVRTC_ERROR_OUT_OF_MEMORY);                         \
    fake_program *const program = fake_find(FAKE_PROGRAM, handle); \
    if (!(program))                                                \
    return NVRTC_ERROR_INVALID_PROGRAM

static void append(fake_bytes *to, const void *data, size_t size) {
    to->data = realloc(to->data, to->size + size);
    if (!to->data)
        abort();
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

static void append_string(fake_bytes *to, const char *text) {
    append(to, text, strlen(text) + 1);
}

static const char *log_of(const fake_program *program) {
    return program->log ? program->log : "";
}

int nvrtcVersion(int *major, int *minor) {
    FAKE_ENTER(NVRTC_ERROR_OUT_OF_MEMORY);
    *major = 13;
    *minor = FAKE_NVRTC_MINOR;
    return NVRTC_SUCCESS;
}

int nvrtcCreateProgram(void **handle, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    FAKE_ENTER(NVRTC_ERROR_OUT_OF_MEMORY);
    if (!source || header_count < 0 || (header_count && (!headers || !header_names)))
        return NVRTC_ERROR_INVALID_INPUT;
    fake_program *program = fake_create(FAKE_PROGRAM, sizeof *program);
    append_string(&program->files, name && *name ? name : "default_program");
    append_string(&program->files, source);
    for (int i = 0; i < header_count; i++) {
        append_string(&program->files, header_names[i]);
        append_string(&program->files, headers[i]);
    }
    fake_counts(0)->nvrtc_programs++;
    *handle = program->object.handle;
    return NVRTC_SUCCESS;
}

int nvrtcDestroyProgram(void **handle) {
    ENTER_PROGRAM(program, *handle);
    free(program->files.data);
    free(program->log);
    free(program->cubin.data);
    fake_destroy(&program->object);
    fake_counts(0)->nvrtc_programs--;
    *handle = NULL;
    return NVRTC_SUCCESS;
}

static int compile(fake_program *program, int option_count, const char *const *options) {
    fake_bytes input = {0}, output;
    for (int i = 0; i < option_count; i++)
        append_string(&input, options[i]);
    append_string(&input, "");
    append(&input, program->files.data, program->files.size);
    const bool is_made = fake_translate("cuda", input, &output);
    free(input.data);
    free(program->log);
    program->log = is_made ? NULL : output.data;
    program->cubin.size = 0;
    if (!is_made)
        return NVRTC_ERROR_COMPILATION;
    append(&program->cubin, &(fake_cubin){FAKE_CUBIN_MAGIC, output.size}, sizeof(fake_cubin));
    append(&program->cubin, output.data, output.size);
    free(output.data);
    return NVRTC_SUCCESS;
}

int nvrtcCompileProgram(void *handle, int option_count, const char *const *options) {
    fake_program *unlocked;
    {
        ENTER_PROGRAM(program, handle);
        unlocked = program;
    }
    if (option_count < 0 || (option_count && !options))
        return NVRTC_ERROR_INVALID_INPUT;
    return compile(unlocked, option_count, options);
}

int nvrtcGetProgramLogSize(void *handle, size_t *size) {
    ENTER_PROGRAM(program, handle);
    *size = strlen(log_of(program)) + 1;
    return NVRTC_SUCCESS;
}

int nvrtcGetProgramLog(void *handle, char *log) {
    ENTER_PROGRAM(program, handle);
    memcpy(log, log_of(program), strlen(log_of(program)) + 1);
    return NVRTC_SUCCESS;
}

int nvrtcGetCUBINSize(void *handle, size_t *size) {
    ENTER_PROGRAM(program, handle);
    *size = program->cubin.size;
    return NVRTC_SUCCESS;
}

int nvrtcGetCUBIN(void *handle, char *cubin) {
    ENTER_PROGRAM(program, handle);
    if (program->cubin.size)
        memcpy(cubin, program->cubin.data, program->cubin.size);
    return NVRTC_SUCCESS;
}
