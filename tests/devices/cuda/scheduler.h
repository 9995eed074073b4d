// What a kernel's library shares with scheduler.cpp. Each library has its own copy of all of it.
#pragma once
#pragma GCC visibility push(hidden)

struct Triple { unsigned x, y, z; };
extern Triple threadIdx, blockIdx, blockDim, gridDim;

namespace sim {

typedef unsigned long long Word;
enum State { READY, AT_BARRIER, AT_WARP, DONE };
// With a round size, the tops of all the stacks would compete for one set of the cache.
enum { MAX_THREADS = 1024, WARP = 32, STACK_BYTES = (2 << 20) + 4096 + 320 };

struct Thread {
  State state;
  int line;  // Where it waits.
  Word offered, shown;  // A value for its warp: while it waits, and once the warp has met.
  unsigned met;  // The threads at its last barrier, or the mask of the lanes at its last warp call.
  struct Fiber *fiber;
};

extern Thread threads[MAX_THREADS];
extern unsigned count, current, atomics;
extern void *parameters;
extern char *stacks;

void call_kernel(void *parameters);
void require(bool condition, const char *problem);
Thread &wait(State state, int line = 0, Word offered = 0);
void barrier(int line);
// A barrier that threads may reach at different places. It counts their true votes.
enum { ANY_LINE = -1 };
// A simulated GPU is slow, and so is its clock. Time passes only as the kernel works or naps.
Word nanoseconds();
void nap();
unsigned ballot(int line, bool vote);
void count_block();  // After each block. It does nothing unless counter.cpp is linked in.

}  // namespace sim

extern "C" void cudaGraphSetConditional(sim::Word handle, unsigned value);

#pragma GCC visibility pop
