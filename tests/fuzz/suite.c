/* Any file is a suite, or ends the program with the status for bad input and a message that names it. The linker sends
 * errx here, with --wrap. What the program's end would have freed is tracked, and freed instead. */
#include "suite.h"
#include "fatal.h"
#include "fuzz.h"

#include <setjmp.h>
#include <stdarg.h>

#define PATH "fuzzed.txt"

typedef void allocation_hook(const volatile void *memory, size_t size);
typedef void release_hook(const volatile void *memory);
/* GCC has no header for it. */
int install_hooks(allocation_hook *, release_hook *) __asm__("__sanitizer_install_malloc_and_free_hooks");

static jmp_buf ending;
static _Thread_local bool tracking;
static const volatile void *held[4096];
static size_t held_count;

static void on_allocation(const volatile void *memory, size_t size __attribute__((unused))) {
    if (tracking && held_count < sizeof held / sizeof *held) held[held_count++] = memory;
}

static void on_release(const volatile void *memory) {
    for (size_t i = 0; tracking && i < held_count; i++)
        if (held[i] == memory) held[i] = held[--held_count];
}

_Noreturn void end_of_program(int status, const char *format, ...) __asm__("__wrap_errx");

_Noreturn void end_of_program(int status, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    INSIST(status == EXIT_BAD_INPUT && !strncmp(message, PATH ":", strlen(PATH ":")));
    longjmp(ending, 1);
}

static void read_or_end(FILE *file) {
    if (setjmp(ending)) return;
    struct suite suite = suite_read_from(file, PATH, NULL);
    INSIST(suite.size && suite_passes(&suite) > 0);
    suite_free(&suite);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool hooked;
    if (!hooked) hooked = install_hooks(on_allocation, on_release);
    FILE *file = fmemopen((void *)data, size, "r");
    if (!file) return 0;
    tracking = true;
    read_or_end(file);
    INSIST(!fclose(file));
    tracking = false;
    while (held_count) free((void *)held[--held_count]);
    return 0;
}
