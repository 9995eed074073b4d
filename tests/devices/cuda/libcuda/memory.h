// The calls that allocate, free, fill and copy memory.
#pragma once

#include "state.h"

inline void cuMemAlloc(Address *address, size_t size) {
  *address = heap.allocate(size, current(), nullptr);
}

// The start of CUmemPoolProps.
struct PoolProps {
  int type, handle_types, location_type, ordinal;
};

inline void cuMemPoolCreate(Handle *handle, const PoolProps *props) {
  constexpr int PINNED = 1, ON_DEVICE = 1;
  require(props->type == PINNED && props->location_type == ON_DEVICE, INVALID_VALUE);
  require(props->ordinal == current()->ordinal, INVALID_VALUE);
  require(current()->has_pools, NOT_SUPPORTED);
  pools[*handle = 16 * (++numbers["handles"] + 256)] = std::make_shared<Pool>(Pool{current()});
  ++numbers["pools"];
}

inline std::shared_ptr<Pool> pool_at(Handle handle) {
  require(pools.count(handle), INVALID_VALUE);
  return pools[handle];
}

inline void cuMemPoolDestroy(Handle handle) {
  pool_at(handle)->trim_to(0);
  pools.erase(handle);
  --numbers["pools"];
}

inline void cuMemPoolSetAttribute(Handle pool, int attribute, const uint64_t *value) {
  constexpr int RELEASE_THRESHOLD = 4;
  require(attribute == RELEASE_THRESHOLD, NOT_SUPPORTED);
  pool_at(pool)->threshold = *value;
}

inline void cuMemPoolTrimTo(Handle pool, size_t size) { pool_at(pool)->trim_to(size); }

inline void cuMemAllocFromPoolAsync(Address *address, size_t size, Handle pool, Handle stream) {
  require(own_stream(stream)->device == pool_at(pool)->device, INVALID_VALUE);
  *address = heap.allocate(size, current(), pool_at(pool));
  Allocation &made = heap.live.at(*address);
  made.stream = own_stream(stream), made.position = made.stream->queued;
}

inline Allocation &freeable(Address address) {
  auto at = heap.live.find(address);
  require(at != heap.live.end() && !at->second.given_up, INVALID_VALUE);
  return at->second;
}

// The real call "may" wait for queued work, so this one does not.
inline void cuMemFree(Address address) {
  current();
  freeable(address);
  heap.release(address);
}

inline void cuMemFreeAsync(Address address, Handle stream) {
  require(own_stream(stream)->device->has_pools, NOT_SUPPORTED);
  freeable(address).given_up = true;
  own_stream(stream)->push([=] { heap.release(address); });
}

inline void cuMemGetInfo(size_t *free, size_t *total) {
  *total = numbers["capacity"];
  *free = std::max(numbers["capacity"] - current()->used, 0LL);
}

inline void cuMemHostAlloc(void **start, size_t size, unsigned flags) {
  Device *device = current();
  require(size > 0 && flags < 8, INVALID_VALUE);
  *start = mmap(nullptr, size, PROT_READ | PROT_WRITE, Heap::MAPPING, -1, 0);
  memset(*start, 0xCD, std::min<size_t>(size, 4096));
  pinned[Address(*start)] = {size, device};
  numbers["pinned bytes"] += size;
}

inline void unpin(Address start) {
  munmap((void *)start, pinned.at(start).size);
  numbers["pinned bytes"] -= pinned.at(start).size;
  pinned.erase(start);
}

inline void cuMemFreeHost(void *start) {
  current();
  require(pinned.count(Address(start)), INVALID_VALUE);
  unpin(Address(start));
}

inline Device *owner(Address address, size_t size) {
  Heap::Entry *entry = heap.holding(address, size);
  require(entry && !entry->second.given_up, INVALID_VALUE);
  return entry->second.device;
}

inline void cuPointerGetAttribute(int *value, int attribute, Address address) {
  constexpr int DEVICE_ORDINAL = 9;
  require(attribute == DEVICE_ORDINAL, NOT_SUPPORTED);
  *value = owner(address, 1)->ordinal;
}

inline void cuMemsetD8Async(Address target, unsigned char byte, size_t size, Handle stream) {
  Device *device = owner(target, size);
  own_stream(stream)->push([=] { memset(Access().open(target, size, device), byte, size); });
}

// Pinned memory is read when the copy runs, and pageable memory before the call returns.
inline void cuMemcpyHtoDAsync(Address target, const char *source, size_t size, Handle handle) {
  auto stream = own_stream(handle);
  Device *device = owner(target, size);
  if (is_pinned(source, size)) {
    return stream->push([=] {
      require(is_pinned(source, size), ILLEGAL_ADDRESS);
      memcpy(Access().open(target, size, device), source, size);
    });
  }
  ++numbers["pageable copies"];
  stream->push([=, kept = std::string(source, size)] {
    memcpy(Access().open(target, size, device), kept.data(), size);
  });
}

// A copy into pageable memory waits for the stream.
inline void cuMemcpyDtoHAsync(char *target, Address source, size_t size, Handle handle) {
  auto stream = own_stream(handle);
  Device *device = owner(source, size);
  bool was_pinned = is_pinned(target, size);
  stream->push([=] {
    require(is_pinned(target, size) == was_pinned, ILLEGAL_ADDRESS);
    memcpy(target, Access().open(source, size, device), size);
  });
  if (was_pinned) return;
  ++numbers["pageable copies"];
  stream->wait_for(stream->queued);
}

inline void cuMemcpyDtoDAsync(Address target, Address source, size_t size, Handle stream) {
  Device *to = owner(target, size), *from = owner(source, size);
  own_stream(stream)->push([=] {
    Access access;
    memcpy(access.open(target, size, to), access.open(source, size, from), size);
  });
}
