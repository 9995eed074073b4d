// Counts a kernel's traffic as a GPU's warps would make it.
//
// The simulator runs one thread at a time, so each thread only logs its accesses. When the block
// ends, the 32 logs of each warp are replayed together: the lanes that are earliest in the source
// go next, and what they access at that site is one request. The end of each round of a loop is
// logged too, so that lanes which skip an access wait there for the others, as they do on a GPU.
// This relies on g++ keeping frame pointers and the order of the source, as it does unoptimised.

#include <stdlib.h>

#include "scheduler.h"

// The library's own memory, which includes the shared arrays.
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
extern "C" __attribute__((visibility("hidden"))) char __start_vyre_shared[], __stop_vyre_shared[];

namespace sim {
namespace {

enum { SECTOR = 32, WIDEST = 16, BANKS = 32, BANK = 4, MAX_DEPTH = 32, MAX_SITES = 1 << 16 };
enum Kind : char { LOAD, STORE, SHARED, ROUND };

// Traffic in counting.py has the same fields.
struct {
  Word launches, broadcasts, requests, bytes, sectors, ideal_sectors, loaded, stored;
  Word waves, ideal_waves, accesses, lanes;
} totals;

// A kernel's library is linked without the C++ library.
template <class T> struct List {
  T *items;
  Word size, capacity;

  void add(T item) {
    if (size == capacity) items = (T *)realloc(items, (capacity = 2 * size + 64) * sizeof(T));
    require(items, "no memory for counting");
    items[size++] = item;
  }
};

// An access, a call or a loop, as reached through one chain of calls.
struct Site {
  Site *caller;
  Word code;
  Word order;  // Its place in its function. A loop's is its end.
  int depth;
} sites[MAX_SITES];

struct Event {
  Site *site;
  Word address;
  char bytes;
  Kind kind;
};

// What a frame pointer points to.
struct Frame {
  Frame *caller;
  Word return_address;
};

struct Log {
  struct { Frame *at; Word call, last; } frames[MAX_DEPTH];
  int depth;
  enum { NONE, ANNOUNCED, LOGGED } atomic;
  List<Event> events;
} logs[MAX_THREADS];

List<Word> loaded, stored;  // The sectors of this block.

Site *site_at(Site *caller, Word code) {
  for (Word hash = ((Word)caller + code) * 0x9e3779b97f4a7c15 >> 32, k = 0;; k++) {
    require(k < MAX_SITES, "too many sites to count");
    Site &site = sites[(hash + k) % MAX_SITES];
    if (!site.code) site = {caller, code, code, caller ? caller->depth + 1 : 0};
    if (site.caller == caller && site.code == code) return &site;
  }
}

Site *site_in(const Log &log, Word code) {
  Site *caller = nullptr;
  for (int k = 1; k <= log.depth; k++) caller = site_at(caller, log.frames[k].call);
  return site_at(caller, code);
}

// Of two loops that end together, the inner one comes first.
bool precedes(const Site *a, const Site *b) {
  while (a->depth > b->depth) a = a->caller;
  while (b->depth > a->depth) b = b->caller;
  while (a->caller != b->caller) a = a->caller, b = b->caller;
  return a->order != b->order ? a->order < b->order : a->code > b->code;
}

// Brings the current thread's chain of calls up to date. It grows by one frame at most, because
// every function starts with a basic block.
Log &log_within(Frame *frame) {
  Log &log = logs[current];
  for (; log.depth; log.depth--) {
    const auto &top = log.frames[log.depth];
    if (top.at == frame && top.call == frame->return_address) return log;
    if (top.at > frame) break;
  }
  log.frames[log.depth].last = frame->return_address;
  require(++log.depth < MAX_DEPTH, "calls are too deep to count");
  log.frames[log.depth] = {frame, frame->return_address, 0};
  return log;
}

void note_access(const char *address, Word bytes, Kind kind, const Frame *hook) {
  if (address >= stacks && address < stacks + count * (long)STACK_BYTES) return;
  Log &log = log_within(hook->caller);
  const Word code = hook->return_address;
  // An atomic of fibers.h bumps this counter, and then reads its cell several times and writes it.
  if (address == (char *)&atomics) log.atomic = Log::ANNOUNCED;
  const bool is_shared = address >= __start_vyre_shared && address < __stop_vyre_shared;
  if (address == parameters || (address >= __ehdr_start && address < _end && !is_shared)) return;
  if (log.atomic == Log::LOGGED) {
    if (Event &last = log.events.items[log.events.size - 1]; last.address == (Word)address) {
      if (kind == STORE) last.kind = is_shared ? SHARED : STORE, log.atomic = Log::NONE;
      return;
    }
  }
  log.atomic = log.atomic == Log::ANNOUNCED ? Log::LOGGED : Log::NONE;
  log.frames[log.depth].last = code;
  for (Word done = 0; done < bytes; done += WIDEST) {
    const char part = bytes - done < WIDEST ? bytes - done : WIDEST;
    log.events.add({site_in(log, code), (Word)address + done, part, is_shared ? SHARED : kind});
  }
}

void note_basic_block(const Frame *hook) {
  if (!count) return;  // The library is being loaded.
  Log &log = log_within(hook->caller);
  Word code = hook->return_address, &last = log.frames[log.depth].last;
  if (code <= last) {
    Site *loop = site_in(log, code);
    if (loop->order <= last) loop->order = last + 1;
    log.events.add({loop, 0, 0, ROUND});
  }
  last = code;
}

// Calls `visit` for each distinct piece of `unit` bytes that sorted accesses touch.
template <class F> Word pieces(const Word *addresses, int lanes, int bytes, int unit, F visit) {
  Word found = 0, next = 0;
  for (int k = 0; k < lanes; k++) {
    if (next < addresses[k] / unit) next = addresses[k] / unit;
    for (; next <= (addresses[k] + bytes - 1) / unit; found++) visit(next++);
  }
  return found;
}

void count_request(const Word *addresses, int lanes, int bytes, Kind kind) {
  totals.accesses++, totals.lanes += lanes;
  if (kind == SHARED) {
    Word queued[BANKS] = {}, waves = 0;
    const Word words = pieces(addresses, lanes, bytes, BANK, [&](Word word) {
      if (++queued[word % BANKS] > waves) waves++;
    });
    totals.waves += waves, totals.ideal_waves += (words + BANKS - 1) / BANKS;
    return;
  }
  const Word used = pieces(addresses, lanes, bytes, 1, [](Word) {});
  const Word sectors = pieces(addresses, lanes, bytes, SECTOR, [=](Word sector) {
    (kind == LOAD ? loaded : stored).add(sector);
  });
  // Idle warps read the fault record and a few counters, and would hide what the busy ones do.
  if (kind == LOAD && lanes > 1 && used == bytes) {
    totals.broadcasts++;
    return;
  }
  totals.requests++, totals.bytes += used;
  totals.sectors += sectors, totals.ideal_sectors += (used + SECTOR - 1) / SECTOR;
}

void replay(Log *warp, int lanes) {
  Word done[WARP] = {};
  auto next = [&](int k) {
    return done[k] < warp[k].events.size ? warp[k].events.items + done[k] : nullptr;
  };
  for (;;) {
    const Event *first = nullptr;
    for (int k = 0; k < lanes; k++)
      if (Event *event = next(k); event && (!first || precedes(event->site, first->site)))
        first = event;
    if (!first) return;
    Word addresses[WARP];
    int active = 0;
    for (int k = 0; k < lanes; k++) {
      const Event *event = next(k);
      if (!event || event->site != first->site) continue;
      int at = active++;
      for (; at && addresses[at - 1] > event->address; at--) addresses[at] = addresses[at - 1];
      addresses[at] = event->address, done[k]++;
    }
    if (first->kind != ROUND) count_request(addresses, active, first->bytes, first->kind);
  }
}

Word take_distinct(List<Word> &list) {
  qsort(list.items, list.size, sizeof(Word), [](const void *a, const void *b) {
    return (*(Word *)a > *(Word *)b) - (*(Word *)a < *(Word *)b);
  });
  Word distinct = 0;
  for (Word k = 0; k < list.size; k++) distinct += !k || list.items[k] != list.items[k - 1];
  list.size = 0;
  return distinct;
}

}  // namespace

void count_block() {
  totals.launches += !(blockIdx.x | blockIdx.y | blockIdx.z);
  for (unsigned k = 0; k < count; k += WARP) replay(logs + k, count - k < WARP ? count - k : WARP);
  for (unsigned k = 0; k < count; k++)
    logs[k].events.size = logs[k].depth = 0, logs[k].atomic = Log::NONE;
  totals.loaded += SECTOR * take_distinct(loaded), totals.stored += SECTOR * take_distinct(stored);
}

#define HERE (Frame *)__builtin_frame_address(0)
#define ACCESSES(suffix, bytes, ...)                                                        \
  void __tsan_read##suffix(char *at, ##__VA_ARGS__) { note_access(at, bytes, LOAD, HERE); } \
  void __tsan_write##suffix(char *at, ##__VA_ARGS__) { note_access(at, bytes, STORE, HERE); }

extern "C" {

ACCESSES(1, 1)
ACCESSES(2, 2)
ACCESSES(4, 4)
ACCESSES(8, 8)
ACCESSES(16, 16)
ACCESSES(_range, bytes, Word bytes)

void __tsan_init() {}
void __sanitizer_cov_trace_pc() { note_basic_block(HERE); }

// Copies out the totals of the launches since the last call.
__attribute__((visibility("default"))) void vyre_sim_take_counts(decltype(totals) *out) {
  *out = totals, totals = {};
}
}

}  // namespace sim
