// The calls on devices and their primary contexts.
#pragma once

#include <unistd.h>

#include <cstdio>

#include "memory.h"
#include "state.h"

inline pid_t initialised_by = 0;

inline void cuInit(unsigned flags) {
  require(flags == 0, INVALID_VALUE);
  require(numbers["devices"] > 0, NO_DEVICE);
  initialised_by = getpid();
}

inline void cuDriverGetVersion(int *version) { *version = numbers["version"]; }

inline Device &device_at(int ordinal) {
  require(0 <= ordinal && ordinal < numbers["devices"], INVALID_DEVICE);
  return devices[ordinal];
}

inline void cuDeviceGetCount(int *count) { *count = numbers["devices"]; }

inline void cuDeviceGet(int *device, int ordinal) { *device = device_at(ordinal).ordinal; }

inline void cuDeviceGetName(char *name, int size, int device) {
  snprintf(name, size, "vyre stand-in %d", device_at(device).ordinal);
}

inline void cuDeviceTotalMem(size_t *size, int device) {
  device_at(device);
  *size = numbers["capacity"];
}

inline void cuDeviceGetAttribute(int *value, int attribute, int ordinal) {
  Device &device = device_at(ordinal);
  switch (attribute) {
    case 1: *value = 1024; break;                      // MAX_THREADS_PER_BLOCK
    case 8: *value = 48 << 10; break;                  // MAX_SHARED_MEMORY_PER_BLOCK
    case 16: *value = 8; break;                        // MULTIPROCESSOR_COUNT
    case 20: *value = numbers["compute mode"]; break;  // COMPUTE_MODE
    case 75: *value = device.major(); break;           // COMPUTE_CAPABILITY_MAJOR
    case 76: *value = 0; break;                        // COMPUTE_CAPABILITY_MINOR
    case 115: *value = device.has_pools; break;        // MEMORY_POOLS_SUPPORTED
    default: throw INVALID_VALUE;
  }
}

inline void cuDevicePrimaryCtxRetain(Device **context, int device) {
  *context = &device_at(device);
  ++(*context)->retained;
  ++numbers["contexts"];
}

// The last release takes everything that the context holds with it.
inline void cuDevicePrimaryCtxRelease(int ordinal) {
  Device *device = &device_at(ordinal);
  require(device->retained, INVALID_CONTEXT);
  --numbers["contexts"];
  if (--device->retained) return;
  if (numbers["recovers"]) device->sticky = SUCCESS;
  for (auto [handle, object] : decltype(objects)(objects))
    if (object->device == device) destroy<Object>(handle);
  for (auto [address, allocation] : decltype(heap.live)(heap.live))
    if (allocation.device == device) heap.release(address);
  for (auto [start, memory] : decltype(pinned)(pinned))
    if (memory.device == device) unpin(start);
}

inline void cuCtxGetCurrent(Device **context) {
  *context = contexts.empty() ? nullptr : contexts.back();
}

inline void cuCtxPushCurrent(Device *context) {
  require(context == &devices[0] || context == &devices[1], INVALID_CONTEXT);
  contexts.push_back(context);
}

inline void cuCtxPopCurrent(Device **context) {
  require(!contexts.empty(), INVALID_CONTEXT);
  cuCtxGetCurrent(context);
  contexts.pop_back();
}

inline void cuCtxSetCurrent(Device *context) {
  if (!contexts.empty()) contexts.pop_back();
  if (context) cuCtxPushCurrent(context);
}
