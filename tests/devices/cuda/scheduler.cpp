// Runs the threads of a kernel on fibers. It is compiled once, and linked with each kernel.
//
// Blocks run one after another. Threads are plain calls until one has to wait; it then keeps its
// fiber, and the next thread starts on another. Shared memory starts as garbage. The process aborts
// on what a GPU leaves undefined: a divergent barrier or warp call, and a misaligned access.
// This shows nothing about weak memory ordering, the cubin or speed.

#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "scheduler.h"

extern "C" __attribute__((visibility("hidden"))) char __start_vyre_shared[], __stop_vyre_shared[];
Triple threadIdx, blockIdx, blockDim, gridDim;

namespace sim {

static __attribute__((section("vyre_shared"), used)) char never_empty;
// swapcontext makes a system call, which would be most of the cost of a barrier or a warp call.
struct Fiber { void *saved[5]; };

Thread threads[MAX_THREADS];
Fiber scheduler, fibers[MAX_THREADS], *running;
unsigned count, started, current, atomics, fibers_made;
void *parameters;
char *stacks;

void require(bool condition, const char *problem) {
  if (condition) return;
  fprintf(stderr, "simulated CUDA: %s, in block (%u, %u, %u)\n", problem, blockIdx.x, blockIdx.y,
          blockIdx.z);
  __builtin_abort();
}

void become(unsigned thread) {
  current = thread;
  threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y,
               thread / blockDim.x / blockDim.y};
}

__attribute__((noipa)) void resume(Fiber *fiber) { __builtin_longjmp(fiber->saved, 1); }

__attribute__((noipa)) void swap(Fiber *from, Fiber *to) {
  if (!__builtin_setjmp(from->saved)) resume(to);
}

// A fiber serves every block of a launch.
void run_new_threads() {
  for (;; swap(running, &scheduler)) {
    while (started < count) {
      become(started++);
      call_kernel(parameters);
      threads[current].state = DONE;
    }
  }
}

__attribute__((noipa)) void run_new_fiber() {
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack.ss_sp = stacks + fibers_made++ * (long)STACK_BYTES;
  start.uc_stack.ss_size = STACK_BYTES;
  makecontext(&start, run_new_threads, 0);
  if (!__builtin_setjmp(scheduler.saved)) setcontext(&start);
}

Thread &wait(State state, int line, Word offered) {
  Thread &self = threads[current];
  self.state = state, self.line = line, self.offered = offered, self.fiber = running;
  swap(running, &scheduler);
  return self;
}

// To its warp, so has a thread of a server's kernel that only waits for a stage to end.
bool has_left(const Thread &thread, State meeting) {
  const bool is_idle = thread.state == AT_BARRIER && thread.line == ANY_LINE && !thread.offered;
  return thread.state == DONE || (meeting == AT_WARP && is_idle);
}

// Wakes a range of threads, if all that have not left are waiting in `state`.
void release(unsigned first, unsigned end, State state) {
  unsigned met = 0;
  int line = 0;
  for (unsigned k = first; k < end; k++) {
    if (has_left(threads[k], state)) continue;
    if (threads[k].state != state) return;
    require(!line || threads[k].line == line, "divergent barrier or warp call");
    line = threads[k].line;
    met += state == AT_WARP ? 1u << (k - first) : line == ANY_LINE ? threads[k].offered : 1;
  }
  for (unsigned k = first; k < end; k++) {
    if (has_left(threads[k], state)) continue;
    threads[k].state = READY, threads[k].met = met, threads[k].shown = threads[k].offered;
  }
}

void run_block() {
  __builtin_memset(__start_vyre_shared, 0xa5, __stop_vyre_shared - __start_vyre_shared);
  for (started = 0, running = fibers; started < count; running++) {
    if (running == fibers + fibers_made) run_new_fiber();
    else swap(&scheduler, running);
  }
  for (bool moved = true; moved;) {
    release(0, count, AT_BARRIER);
    for (unsigned k = 0; k < count; k += WARP)
      release(k, k + WARP < count ? k + WARP : count, AT_WARP);
    moved = false;
    for (unsigned k = count; k--;) {
      if (threads[k].state != READY) continue;
      become(k);
      swap(&scheduler, running = threads[k].fiber);
      moved = true;
    }
  }
  for (unsigned k = 0; k < count; k++)
    require(threads[k].state == DONE, "divergent barrier or warp call");
  count_block();
}

__attribute__((weak)) void count_block() {}

void barrier(int line) {
  require(wait(AT_BARRIER, line).met == count, "divergent barrier: a thread has left");
}

enum { SLOWDOWN = 50, NAP_MICROSECONDS = 500 };
Word napped;

Word nanoseconds() {
  timespec worked;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &worked);
  return (worked.tv_sec * 1000000000ull + worked.tv_nsec + napped) / SLOWDOWN;
}

void nap() {
  usleep(NAP_MICROSECONDS);
  napped += 1000 * NAP_MICROSECONDS;
}

unsigned ballot(int line, bool vote) {
  unsigned met = wait(AT_WARP, line, vote).met, votes = 0;
  for (unsigned lane = 0; lane < WARP; lane++)
    if (met >> lane & 1) votes |= (unsigned)threads[current / WARP * WARP + lane].shown << lane;
  return votes;
}

}  // namespace sim

#pragma GCC visibility push(default)

extern "C" void vyre_sim_launch(const unsigned grid[3], const unsigned block[3], void **params) {
  using namespace sim;
  gridDim = {grid[0], grid[1], grid[2]};
  blockDim = {block[0], block[1], block[2]};
  count = block[0] * block[1] * block[2];
  require(count && count <= MAX_THREADS && block[2] <= 64, "invalid block");
  require(grid[0] - 1 < 0x7fffffff && grid[1] - 1 < 65535 && grid[2] - 1 < 65535, "invalid grid");
  parameters = params[0], fibers_made = 0;
  const long bytes = count * (long)STACK_BYTES;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;
  stacks = (char *)mmap(0, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  require(stacks != MAP_FAILED, "no memory for stacks");
  madvise(stacks, bytes, MADV_NOHUGEPAGE);
  for (blockIdx.z = 0; blockIdx.z < grid[2]; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < grid[1]; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < grid[0]; blockIdx.x++) run_block();
  munmap(stacks, bytes);
}

// The driver that loads the library fills this in.
extern "C" { void (*vyre_sim_set_conditional)(sim::Word handle, unsigned value); }

#pragma GCC visibility pop

extern "C" void cudaGraphSetConditional(sim::Word handle, unsigned value) {
  vyre_sim_set_conditional(handle, value);
}
