#include "machine.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <ucontext.h>

extern "C" {
#include "base/number.h"
}

namespace emulator {

Index threadIdx, blockIdx, blockDim, gridDim;
char *shared;
uint32_t shared_bytes;
float f16_values[1 << 16];

namespace {

constexpr uint32_t MAX_THREADS = 1024, LANES = 32, BARRIERS = 16, GUARD_BYTES = 4096;
constexpr size_t STACK_BYTES = 64 << 10, MAX_SHARED_BYTES = 256 << 10;

using Resumption = std::array<void *, 5>;

struct Thread {
    Resumption resumption;
    bool exists, running;
    alignas(16) char stack[STACK_BYTES];
};

struct Meeting {
    uint32_t arrived, count;
};

struct Warp {
    Meeting meeting;
    uint32_t words[2][LANES];
};

Thread threads[MAX_THREADS];
Resumption scheduler;
Warp warps[MAX_THREADS / LANES];
Meeting barriers[BARRIERS];
Kernel kernel;
const void *arguments;
bool progressed;
alignas(1024) char shared_storage[MAX_SHARED_BYTES + GUARD_BYTES];

/* swapcontext makes a system call, which would take a hundred times as long. */
[[gnu::noinline]] void resume(Resumption &to) { __builtin_longjmp(to.data(), 1); }

[[gnu::noinline]] void switch_to(Resumption &from, Resumption &to) {
    if (!__builtin_setjmp(from.data())) resume(to);
}

void thread_main() {
    for (;;) {
        kernel(arguments);
        threads[threadIdx.x].running = false;
        note_progress();
        idle();
    }
}

[[gnu::noinline]] void create(Thread &thread) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = thread.stack;
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, thread_main, 0);
    thread.exists = true;
    if (!__builtin_setjmp(scheduler.data())) setcontext(&context);
}

void run_block() {
    memset(shared, 0xff, shared_bytes + GUARD_BYTES);
    for (uint32_t i = 0; i < blockDim.x; i++) threads[i].running = true;
    for (bool running = true; running;) {
        running = progressed = false;
        for (uint32_t turn = 0; turn < blockDim.x; turn++) {
            threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - turn : turn; /* a race shows in one order or the other */
            Thread &thread = threads[threadIdx.x];
            if (!thread.running) continue;
            if (thread.exists)
                switch_to(scheduler, thread.resumption);
            else
                create(thread);
            running |= thread.running;
        }
        if (!progressed) fault("a deadlock");
    }
    const char *guard = shared + shared_bytes;
    if (*guard != '\xff' || memcmp(guard, guard + 1, GUARD_BYTES - 1) != 0) fault("a write past shared memory");
}

void attend(Meeting &meeting, uint32_t expected) {
    const uint32_t count = meeting.count;
    note_progress();
    if (++meeting.arrived == expected) meeting = {0, count + 1};
    while (meeting.count == count) idle();
}

std::map<uint64_t, size_t> &allocations() {
    static std::map<uint64_t, size_t> sizes;
    return sizes;
}

} // namespace

void run(Kernel to_run, const void *given, uint32_t blocks, uint32_t block_threads, uint32_t bytes_of_shared) {
    if (!kernel)
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) f16_values[bits] = f16_to_f32(bits);
    kernel = to_run;
    arguments = given;
    gridDim.x = blocks;
    blockDim.x = block_threads;
    shared = shared_storage;
    shared_bytes = bytes_of_shared;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block();
}

void fault(const char *what) {
    (void)fprintf(stderr, "emulated GPU: %s, in thread %u of block %u\n", what, threadIdx.x, blockIdx.x);
    abort();
}

void *allocate(size_t size) {
    void *data;
    if (posix_memalign(&data, 256, size)) return nullptr;
    allocations()[(uintptr_t)data] = size;
    return data;
}

void release(void *data) {
    if (!allocations().erase((uintptr_t)data)) fault("freeing what was not allocated");
    free(data);
}

bool is_allocated(uint64_t address, size_t size) {
    auto after = allocations().upper_bound(address);
    return after != allocations().begin() && (--after, address + size <= after->first + after->second);
}

void idle() { switch_to(threads[threadIdx.x].resumption, scheduler); }
void note_progress() { progressed = true; }
void meet(uint32_t name, uint32_t expected) { attend(barriers[name], expected); }

const uint32_t *exchange(uint32_t word) {
    Warp &warp = warps[threadIdx.x / LANES];
    uint32_t *words = warp.words[warp.meeting.count % 2];
    words[threadIdx.x % LANES] = word;
    attend(warp.meeting, LANES);
    return words;
}

} // namespace emulator
