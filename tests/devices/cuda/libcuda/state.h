// The objects of a CUDA driver, on the host.
//
// Work on a stream runs only when something waits for it, so a missing wait gives a wrong result.
// With the setting "background", a query starts that work on another thread, and does not wait.
// What the real driver leaves undefined, such as running on freed memory, loses the device.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

enum Status : int {
  SUCCESS = 0,
  INVALID_VALUE = 1,
  OUT_OF_MEMORY = 2,
  NOT_INITIALIZED = 3,
  NO_DEVICE = 100,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  NO_BINARY_FOR_GPU = 209,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  NOT_READY = 600,
  ILLEGAL_ADDRESS = 700,
  LAUNCH_OUT_OF_RESOURCES = 701,
  CONTEXT_IS_DESTROYED = 709,
  LAUNCH_FAILED = 719,
  NOT_SUPPORTED = 801,
};

using Handle = uintptr_t;
using Address = uint64_t;

inline void require(bool holds, Status otherwise) {
  if (!holds) throw otherwise;
}

// What tests can read and change, by name: counts of calls and of live objects, and settings.
inline std::map<std::string, long long> numbers = {
    {"version", 13000}, {"devices", 2}, {"capacity", 4LL << 30}, {"newest major", 9}};

inline std::mutex lock;
inline thread_local bool is_background;

// Lets other threads call the driver for as long as it lives.
struct Unlocked {
  Unlocked() { lock.unlock(); }
  ~Unlocked() { lock.lock(); }
};

// A device stands for its primary context too.
struct Device {
  int ordinal;
  bool has_pools;
  int retained = 0;
  Status sticky = SUCCESS;
  long long used = 0;
  Handle default_streams[2] = {};

  int major() const { return numbers["newest major"] - ordinal; }
};

inline Device devices[2] = {{0, true}, {1, false}};
inline thread_local std::vector<Device *> contexts;

inline Device *current() {
  require(!contexts.empty(), INVALID_CONTEXT);
  require(contexts.back()->retained, CONTEXT_IS_DESTROYED);
  require(!contexts.back()->sticky, contexts.back()->sticky);
  return contexts.back();
}

struct Object {
  Device *device = nullptr;
  const char *kind = nullptr;  // Null for an object that its user does not have to destroy.
  virtual ~Object() = default;
};

// No handle is ever given out twice, so a stale one is always noticed.
inline std::map<Handle, std::shared_ptr<Object>> objects;

template <class T>
T &create(Handle *handle, const char *kind) {
  static_assert(std::is_base_of_v<Object, T>);
  auto object = std::make_shared<T>();
  object->device = current();
  object->kind = kind;
  objects[*handle = 16 * (++numbers["handles"] + 256)] = object;
  if (kind) ++numbers[kind];
  return *object;
}

template <class T>
std::shared_ptr<T> find(Handle handle, Status otherwise = INVALID_HANDLE) {
  auto at = objects.find(handle);
  auto found = at == objects.end() ? nullptr : std::dynamic_pointer_cast<T>(at->second);
  require(bool(found), otherwise);
  return found;
}

template <class T>
void destroy(Handle handle) {
  if (const char *kind = find<T>(handle)->kind) --numbers[kind];
  objects.erase(handle);
}

struct Stream : Object {
  std::deque<std::function<void()>> work;
  uint64_t queued = 0, started = 0, finished = 0;
  bool has_thread = false;
  bool serves = false;  // It has had a kernel that talks to the host, and so must run beside it.

  void push(std::function<void()> step) {
    work.push_back(std::move(step));
    ++queued;
  }

  void run_to(uint64_t position) {
    while (finished < position) {
      if (started > finished) {  // Another thread is in a kernel.
        Unlocked unlocked;
        usleep(1000);
        continue;
      }
      auto step = std::move(work.front());
      work.pop_front();
      ++started;
      try {
        if (!device->sticky) step();
      } catch (Status status) {
        device->sticky = status;
      }
      ++finished;
    }
  }

  void wait_for(uint64_t position) {
    ++numbers["waits"];
    run_to(position);
    require(!device->sticky, device->sticky);
  }
};

// 0 and 1 name the current context's legacy stream, and 2 its per-thread stream.
inline std::shared_ptr<Stream> any_stream(Handle handle) {
  if (handle > 2) return find<Stream>(handle);
  Handle &made = current()->default_streams[handle == 2];
  if (!objects.count(made)) create<Stream>(&made, nullptr);
  return find<Stream>(made);
}

inline std::shared_ptr<Stream> own_stream(Handle handle) {
  auto stream = any_stream(handle);
  require(stream->device == current(), INVALID_HANDLE);
  return stream;
}

struct Event : Object {
  bool timed = false;
  std::vector<std::pair<std::shared_ptr<Stream>, uint64_t>> places;  // Streams, and how far.
  std::shared_ptr<double> milliseconds;
};

// Freed memory stays mapped until a synchronising call finds the pool above its threshold.
struct Pool {
  Device *device;
  uint64_t threshold = 0, used = 0, mapped = 0;

  void trim_to(uint64_t size) {
    uint64_t kept = std::max(used, std::min(size, mapped));
    numbers["mapped bytes"] -= mapped - kept;
    mapped = kept;
  }
};

inline std::map<Handle, std::shared_ptr<Pool>> pools;

struct Allocation {
  size_t size;
  Device *device;
  std::shared_ptr<Pool> pool;
  int opened = 0;
  bool given_up = false;  // Its free is on a stream, and has not run.
  std::shared_ptr<Stream> stream;  // Memory from a pool exists once this has come so far.
  uint64_t position = 0;
};

// Device memory is unreadable except while a step that names it runs. Addresses are not reused.
struct Heap {
  static constexpr size_t RESERVED = 1ULL << 39, GAP = 1 << 16;
  static constexpr int MAPPING = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  Address base = Address(mmap(nullptr, RESERVED, PROT_NONE, MAPPING, -1, 0));
  Address next = (base + 2 * GAP) / GAP * GAP;
  std::map<Address, Allocation> live;
  std::map<Address, size_t> sizes;  // Of every allocation that there has been.
  using Entry = decltype(live)::value_type;
  int serving = 0;  // Running kernels that talk to the host, and may learn any address from it.

  void protect(const Entry &entry) const {
    bool is_open = entry.second.opened || serving;
    mprotect((void *)entry.first, entry.second.size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }

  void add_serving(int change) {
    serving += change;
    for (const Entry &entry : live) protect(entry);
  }

  bool has_allocated(Address address) const {
    auto after = sizes.upper_bound(address);
    if (after == sizes.begin()) return false;
    --after;
    return address < after->first + after->second;
  }

  Entry *holding(Address address, size_t size) {
    auto after = live.upper_bound(address);
    if (after == live.begin()) return nullptr;
    Entry &entry = *--after;
    return address + size <= entry.first + entry.second.size ? &entry : nullptr;
  }

  Address allocate(size_t size, Device *device, std::shared_ptr<Pool> pool) {
    require(size > 0, INVALID_VALUE);
    require(size <= size_t(std::max(numbers["capacity"] - device->used, 0LL)), OUT_OF_MEMORY);
    require(next + size + 2 * GAP < base + RESERVED, OUT_OF_MEMORY);
    Address address = next;
    next += (size / GAP + 2) * GAP;
    mprotect((void *)address, size, PROT_READ | PROT_WRITE);
    memset((void *)address, 0xCD, std::min<size_t>(size, 16 << 20));
    live[address] = {size, device, pool};
    protect(*live.find(address));
    if (pool && (pool->used += size) > pool->mapped) {
      numbers["mapped bytes"] += pool->used - pool->mapped;
      pool->mapped = pool->used;
      ++numbers["mappings"];
    }
    sizes[address] = size;
    device->used += size;
    ++numbers["allocations"];
    return address;
  }

  void release(Address address) {
    Allocation &allocation = live.at(address);
    mmap((void *)address, allocation.size, PROT_NONE, MAPPING | MAP_FIXED, -1, 0);
    allocation.device->used -= allocation.size;
    if (allocation.pool) allocation.pool->used -= allocation.size;
    --numbers["allocations"];
    live.erase(address);
  }
};

inline Heap heap;

// Makes allocations readable for as long as it lives.
class Access {
  std::vector<Heap::Entry *> opened;

 public:
  void *open(Address address, size_t size, Device *device) {
    Heap::Entry *entry = heap.holding(address, size);
    require(entry && entry->second.device == device, ILLEGAL_ADDRESS);
    const auto &stream = entry->second.stream;
    require(!stream || stream->finished >= entry->second.position, ILLEGAL_ADDRESS);
    mprotect((void *)entry->first, entry->second.size, PROT_READ | PROT_WRITE);
    ++entry->second.opened;
    opened.push_back(entry);
    return (void *)address;
  }

  ~Access() {
    for (Heap::Entry *entry : opened)
      if (!--entry->second.opened) heap.protect(*entry);
  }
};

struct Pinned {
  size_t size;
  Device *device;
};

inline std::map<Address, Pinned> pinned;

inline bool is_pinned(const void *start, size_t size) {
  auto after = pinned.upper_bound(Address(start));
  if (after == pinned.begin()) return false;
  --after;
  return Address(start) + size <= after->first + after->second.size;
}
