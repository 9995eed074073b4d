// A stand-in for libcuda.so.1. cuda-bindings finds every call through cuGetProcAddress_v2.
// A call that is not listed here is not found, so nothing succeeds without being modelled.

#include "devices.h"
#include "graphs.h"
#include "kernels.h"
#include "memory.h"
#include "streams.h"

namespace {

enum Needs { NOTHING, INIT, CONTEXT };

struct Failure {
  long long at_call;
  Status status;
};

std::map<std::string, Failure> failures;

void enter(const char *name, Needs needs) {
  long long call = ++numbers[name];
  ++numbers["calls"];
  require(!initialised_by || initialised_by == getpid(), NOT_INITIALIZED);
  require(needs == NOTHING || initialised_by, NOT_INITIALIZED);
  if (needs == CONTEXT) current();
  if (auto at = failures.find(name); at != failures.end())
    require(at->second.at_call != call, at->second.status);
}

template <auto body>
struct Entry;

template <class... Args, void (*body)(Args...)>
struct Entry<body> {
  static inline const char *name;
  static inline Needs needs;

  static Status call(Args... args) {
    std::lock_guard guard(lock);
    try {
      enter(name, needs);
      body(args...);
    } catch (Status status) {
      numbers["refusals"] += status != NOT_READY;
      return status;
    }
    return SUCCESS;
  }

  static void *named(const char *given, Needs needed) {
    name = given;
    needs = needed;
    return (void *)call;
  }
};

// The version is the one in which the call got the signature that it has here.
#define CALL(name, version, needs) {{#name, version}, Entry<name>::named(#name, needs)}

const std::map<std::pair<std::string, int>, void *> calls = {
    CALL(cuInit, 2000, NOTHING),
    CALL(cuDriverGetVersion, 2020, NOTHING),
    CALL(cuDeviceGetCount, 2000, INIT),
    CALL(cuDeviceGet, 2000, INIT),
    CALL(cuDeviceGetName, 2000, INIT),
    CALL(cuDeviceTotalMem, 3020, INIT),
    CALL(cuDeviceGetAttribute, 2000, INIT),
    CALL(cuDevicePrimaryCtxRetain, 7000, INIT),
    CALL(cuDevicePrimaryCtxRelease, 11000, INIT),
    CALL(cuCtxGetCurrent, 4000, INIT),
    CALL(cuCtxSetCurrent, 4000, INIT),
    CALL(cuCtxPushCurrent, 4000, INIT),
    CALL(cuCtxPopCurrent, 4000, INIT),
    CALL(cuCtxRecordEvent, 12050, CONTEXT),
    CALL(cuStreamCreate, 2000, CONTEXT),
    CALL(cuStreamDestroy, 4000, CONTEXT),
    CALL(cuStreamSynchronize, 2000, CONTEXT),
    CALL(cuStreamQuery, 2000, CONTEXT),
    CALL(cuStreamWaitEvent, 3020, CONTEXT),
    CALL(cuEventCreate, 2000, CONTEXT),
    CALL(cuEventDestroy, 4000, CONTEXT),
    CALL(cuEventRecord, 2000, CONTEXT),
    CALL(cuEventQuery, 2000, CONTEXT),
    CALL(cuEventSynchronize, 2000, CONTEXT),
    CALL(cuEventElapsedTime, 12080, CONTEXT),
    CALL(cuMemAlloc, 3020, CONTEXT),
    CALL(cuMemPoolCreate, 11020, CONTEXT),
    CALL(cuMemPoolDestroy, 11020, INIT),
    CALL(cuMemPoolSetAttribute, 11020, CONTEXT),
    CALL(cuMemPoolTrimTo, 11020, CONTEXT),
    CALL(cuMemAllocFromPoolAsync, 11020, CONTEXT),
    CALL(cuMemFree, 3020, CONTEXT),
    CALL(cuMemFreeAsync, 11020, CONTEXT),
    CALL(cuMemGetInfo, 3020, CONTEXT),
    CALL(cuMemHostAlloc, 2020, CONTEXT),
    CALL(cuMemFreeHost, 2000, CONTEXT),
    CALL(cuPointerGetAttribute, 4000, CONTEXT),
    CALL(cuMemsetD8Async, 3020, CONTEXT),
    CALL(cuMemcpyHtoDAsync, 3020, CONTEXT),
    CALL(cuMemcpyDtoHAsync, 3020, CONTEXT),
    CALL(cuMemcpyDtoDAsync, 3020, CONTEXT),
    CALL(cuModuleLoadData, 2000, CONTEXT),
    CALL(cuModuleGetFunction, 2000, CONTEXT),
    CALL(cuModuleUnload, 2000, CONTEXT),
    CALL(cuLaunchKernel, 4000, CONTEXT),
    CALL(cuGraphCreate, 10000, CONTEXT),
    CALL(cuGraphDestroy, 10000, CONTEXT),
    CALL(cuGraphAddKernelNode, 12000, CONTEXT),
    CALL(cuGraphConditionalHandleCreate, 12030, CONTEXT),
    CALL(cuGraphAddNode, 12030, CONTEXT),
    CALL(cuGraphInstantiateWithFlags, 11040, CONTEXT),
    CALL(cuGraphExecKernelNodeSetParams, 12000, CONTEXT),
    CALL(cuGraphExecDestroy, 10000, CONTEXT),
    CALL(cuGraphLaunch, 10000, CONTEXT),
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Status cuGetProcAddress_v2(const char *name, void **address, int version, uint64_t, int *result) {
  auto at = calls.find({name, version});
  *address = at == calls.end() ? nullptr : at->second;
  if (result) *result = at == calls.end();
  return SUCCESS;
}

long long stand_in_get(const char *name) {
  std::lock_guard guard(lock);
  return numbers[name];
}

void stand_in_set(const char *name, long long value) {
  std::lock_guard guard(lock);
  numbers[name] = value;
}

// After `skipped` more calls of `name` succeed, one fails.
void stand_in_fail(const char *name, int skipped, Status status) {
  std::lock_guard guard(lock);
  failures[name] = {numbers[name] + skipped + 1, status};
}

void stand_in_lose(int device, Status status) {
  std::lock_guard guard(lock);
  devices[device].sticky = status;
}

void stand_in_register(const char *cubin, size_t size, Simulated run,
                       decltype(set_condition) **import) {
  std::lock_guard guard(lock);
  *import = set_condition;
  images.push_back({std::string(cubin, size), run});
}
}
#pragma GCC visibility pop
