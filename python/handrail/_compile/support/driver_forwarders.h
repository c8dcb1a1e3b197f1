/* Stands for the CUDA driver in a link, so that code that calls it builds and loads with none.
 * Each of FUNCTIONS(X) jumps to the driver's own, whatever its parameters are. */
#include <dlfcn.h>
#include <string.h>

enum { NO_DEVICE = 100, NOT_SUPPORTED = 801 };

#ifdef __aarch64__
#define JUMP(slot) "adrp x16, " slot "\nldr x16, [x16, :lo12:" slot "]\nbr x16\n"
#else
#define JUMP(slot) "jmp *" slot "(%rip)\n"
#endif

#define DEFINE(name)                                                                           \
    __attribute__((used, visibility("hidden"))) void *hr_driver_##name;                        \
    __asm__(".pushsection .text\n.balign 4\n.globl " #name "\n.hidden " #name "\n.type " #name \
            ", %function\n" #name ":\n" JUMP("hr_driver_" #name) ".popsection");
FUNCTIONS(DEFINE)

static int no_device(void) {
    return NO_DEVICE;
}

static int not_supported(void) {
    return NOT_SUPPORTED;
}

static int describe(int error, const char **text) {
    *text = error == NO_DEVICE ? "there is no CUDA driver" : "unknown error";
    return 0;
}

static void *find(void *driver, const char *name) {
    if (!driver)
        return strncmp(name, "cuGetError", 10) == 0 ? (void *)describe : (void *)no_device;
    void *found = dlsym(driver, name);
    return found ? found : (void *)not_supported;
}

/* Before the user's own constructors. */
__attribute__((constructor(101))) static void find_all(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
#define FIND(name) hr_driver_##name = find(driver, #name);
    FUNCTIONS(FIND)
}
