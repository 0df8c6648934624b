/* Fails each of the library's host allocations in turn. The linker sends them here, with --wrap. */
#include "support.h"
#include "tour.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static atomic_long made, doomed = -1, alive;

#define WRAP(result, name, parameters)                                                                                 \
    result real_##name parameters __asm__("__real_" #name);                                                            \
    result wrapped_##name parameters __asm__("__wrap_" #name);                                                         \
    result wrapped_##name parameters

static bool is_doomed(void) {
    if (made++ != doomed) return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *memory) {
    alive += memory != NULL;
    return memory;
}

WRAP(void *, malloc, (size_t size)) { return is_doomed() ? NULL : counted(real_malloc(size)); }
WRAP(void *, calloc, (size_t count, size_t size)) { return is_doomed() ? NULL : counted(real_calloc(count, size)); }

WRAP(void *, aligned_alloc, (size_t alignment, size_t size)) {
    return is_doomed() ? NULL : counted(real_aligned_alloc(alignment, size));
}

WRAP(void *, realloc, (void *old, size_t size)) {
    if (is_doomed()) return NULL;
    return old ? real_realloc(old, size) : counted(real_realloc(old, size));
}

WRAP(int, posix_memalign, (void **memory, size_t alignment, size_t size)) {
    const int failure = is_doomed() ? ENOMEM : real_posix_memalign(memory, alignment, size);
    alive += !failure;
    return failure;
}

WRAP(void, free, (void *memory)) {
    alive -= memory != NULL;
    real_free(memory);
}

/* Some only cost wisdom, and then the tour must succeed. */
static void fail_each(const struct lathe_plan_options *options) {
    long refused = 0;
    for (long turn = 0, needed = 1; turn < needed; turn++) {
        const struct folder folder = folder_create();
        made = alive = 0;
        doomed = turn;
        const lathe_status status = tour_from_scratch(options, folder.path);
        doomed = -1;
        needed = made + (made > turn);
        if (alive) fail_msg("failing allocation %ld leaks %ld", turn, (long)alive);
        if (status.code && status.code != LATHE_OUT_OF_MEMORY) fail_msg("allocation %ld: %s", turn, status.message);
        refused += status.code != LATHE_OK;
        folder_remove(&folder);
    }
    assert_true(refused > 20);
}

TEST(in_an_untuned_life) { fail_each(NULL); }

TEST(in_a_tuned_life) {
    if (getenv("LATHE_TEST_DEVICE")) skip(); /* tuning is above the back ends, and compiling for it is slow */
    struct lathe_plan_options options = lathe_plan_defaults();
    options.effort = LATHE_MEASURE;
    options.candidates = options.runs = 1;
    fail_each(&options);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(in_an_untuned_life), cmocka_unit_test(in_a_tuned_life)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
