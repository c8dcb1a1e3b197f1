/* Loads modules, and finds their kernels and variables. */
#include "fake_cuda/driver/module.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct fake_module {
    fake_object object;
    char *cubin;    /* if it is real */
    fake_bytes ptx; /* the cubin's; with none, its launches are only recorded */
    void *handle;
    const hr_library *library; /* NULL until it is translated */
} fake_module;

/* Each load gets a file of its own, and so its own copy of the module's variables. */
static bool open_library(fake_module *module, fake_bytes library) {
    const char *folder = getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/fake-cuda-XXXXXX", folder && *folder ? folder : "/tmp");
    bool written = fake_write_temporary(path, library);
    module->handle = written ? dlopen(path, RTLD_NOW) : NULL;
    unlink(path);
    if (!module->handle) {
        fprintf(stderr, "fake CUDA: %s\n", written ? dlerror() : "cannot write a temporary file");
        return false;
    }
    module->library = dlsym(module->handle, "hr_cpu_library");
    for (const hr_variable *each = module->library->variables; each->symbol; each++) {
        fake_block *block =
            fake_map(FAKE_DEVICE, module->object.context->device, each->address, each->bytes);
        block->usable = block->uncounted = true;
    }
    return true;
}

/* Many tests load a module and never run it, so this waits until it is needed. */
static bool translate(fake_module *module) {
    if (module->library)
        return true;
    fake_bytes output;
    bool is_made = fake_translate("ptx", module->ptx, &output);
    if (!is_made)
        fprintf(stderr, "fake CUDA: %s\n", output.data);
    is_made = is_made && open_library(module, output);
    free(output.data);
    return is_made;
}

static int load_ptx(void **handle, const char *text) {
    fake_module *module = fake_create(FAKE_MODULE, sizeof *module);
    const size_t size = strlen(text) + 1;
    module->ptx = (fake_bytes){memcpy(fake_calloc(size), text, size), size};
    if (!translate(module)) {
        free(module->ptx.data);
        fake_destroy(&module->object);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    fake_counts(fake_current()->device)->modules++;
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

int fake_ptx_version(const fake_function *function) {
    const fake_module *module = fake_find(FAKE_MODULE, function->module);
    const char *target =
        module->cubin || !module->ptx.size ? NULL : strstr(module->ptx.data, ".target sm_");
    return target ? (int)strtol(target + strlen(".target sm_"), NULL, 10) : 90;
}

int cuModuleLoadData(void **handle, const void *image) {
    FAKE_ENTER_CONTEXT();
    if (!image)
        return CUDA_ERROR_INVALID_VALUE;
    if (strncmp(image, FAKE_CUBIN_MAGIC, sizeof FAKE_CUBIN_MAGIC) != 0 &&
        strstr(image, "\n.target sm_"))
        return load_ptx(handle, image);
    fake_cubin header = {0};
    const bool is_real = strncmp(image, FAKE_CUBIN_MAGIC, sizeof FAKE_CUBIN_MAGIC) != 0;
    if (is_real)
        FAKE_TRY(fake_cubin_measure(image, &header.bytes));
    else
        memcpy(&header, image, sizeof header);
    fake_module *module = fake_create(FAKE_MODULE, sizeof *module);
    if (is_real) {
        module->cubin = memcpy(fake_calloc(header.bytes), image, header.bytes);
        module->ptx = fake_cubin_ptx(module->cubin);
    } else if (!open_library(module, (fake_bytes){(char *)image + sizeof header, header.bytes})) {
        fake_destroy(&module->object);
        return CUDA_ERROR_INVALID_IMAGE;
    }
    fake_counts(fake_current()->device)->modules++;
    *handle = module->object.handle;
    return CUDA_SUCCESS;
}

static void destroy_function(fake_function *function) {
    free(function->name);
    fake_destroy(&function->object);
}

int cuModuleUnload(void *handle) {
    FAKE_ENTER_CONTEXT();
    fake_finish_context(fake_current());
    fake_module *module = fake_find(FAKE_MODULE, handle);
    if (!module || module->object.context != fake_current())
        return CUDA_ERROR_INVALID_HANDLE;
    for (fake_function *function = fake_newest(FAKE_FUNCTION), *next; function; function = next) {
        next = (fake_function *)function->object.next;
        if (function->module == handle)
            destroy_function(function);
    }
    if (module->library) {
        for (const hr_variable *each = module->library->variables; each->symbol; each++)
            fake_free(fake_block_near(each->address));
        dlclose(module->handle);
    }
    free(module->cubin);
    free(module->ptx.data);
    fake_counts(fake_current()->device)->modules--;
    fake_destroy(&module->object);
    return CUDA_SUCCESS;
}

static const hr_kernel *find_kernel(const hr_library *library, const char *name) {
    const hr_kernel *kernel = library->kernels;
    while (kernel->symbol && strcmp(kernel->symbol, name) != 0)
        kernel++;
    return kernel->symbol ? kernel : NULL;
}

const hr_kernel *fake_translated(const fake_function *function) {
    fake_module *module = fake_find(FAKE_MODULE, function->module);
    if (module->cubin && !module->ptx.size)
        return NULL;
    const hr_kernel *kernel =
        translate(module) ? find_kernel(module->library, function->name) : NULL;
    if (kernel && !kernel->refusal)
        return kernel;
    fake_fault(CUDA_ERROR_LAUNCH_FAILED, "%s cannot run. %s", function->name,
               kernel ? kernel->refusal : "It was not translated.");
    return NULL;
}

static bool describe_translated(const hr_library *library, fake_function *function) {
    const hr_kernel *kernel = find_kernel(library, function->name);
    if (!kernel || kernel->refusal)
        return kernel;
    function->must_not_race = true;
    function->max_threads = (int)kernel->most_threads;
    function->static_shared = (int)kernel->static_shared_bytes;
    for (const hr_region *each = kernel->parameters; each->name; each++) {
        function->parameters[function->parameter_count].offset = each->offset;
        function->parameters[function->parameter_count++].bytes = each->bytes;
    }
    return true;
}

int cuModuleGetFunction(void **handle, void *module_handle, const char *name) {
    FAKE_ENTER_CONTEXT();
    const fake_module *module = fake_find(FAKE_MODULE, module_handle);
    if (!module || module->object.context != fake_current())
        return CUDA_ERROR_INVALID_HANDLE;
    FAKE_EACH(fake_function, known, FAKE_FUNCTION) {
        if (known->module == module_handle && !strcmp(known->name, name)) {
            *handle = known->object.handle;
            return CUDA_SUCCESS;
        }
    }
    fake_function *function = fake_create(FAKE_FUNCTION, sizeof *function);
    function->module = module_handle;
    function->name = memcpy(fake_calloc(strlen(name) + 1), name, strlen(name) + 1);
    function->max_threads = FAKE_MAX_THREADS;
    function->registers = 32;
    if (module->cubin ? !fake_cubin_kernel(module->cubin, function)
                      : !describe_translated(module->library, function)) {
        destroy_function(function);
        return CUDA_ERROR_NOT_FOUND;
    }
    function->max_dynamic_shared = FAKE_SHARED - function->static_shared;
    *handle = function->object.handle;
    return CUDA_SUCCESS;
}

int cuModuleGetGlobal_v2(void **address, size_t *bytes, void *handle, const char *name) {
    FAKE_ENTER_CONTEXT();
    fake_module *module = fake_find(FAKE_MODULE, handle);
    if (!module || module->object.context != fake_current())
        return CUDA_ERROR_INVALID_HANDLE;
    if (!translate(module))
        return CUDA_ERROR_INVALID_IMAGE;
    const hr_variable *global = module->library->variables;
    while (global->symbol && strcmp(global->symbol, name) != 0)
        global++;
    if (!global->symbol)
        return CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = global->address;
    if (bytes)
        *bytes = global->bytes;
    return CUDA_SUCCESS;
}
