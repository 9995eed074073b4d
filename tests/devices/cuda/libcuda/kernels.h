// The calls that load and launch kernels.
#pragma once

#include <optional>

#include "cubin.h"
#include "state.h"

using Simulated = void (*)(const unsigned grid[3], const unsigned block[3], void **params);

// A cubin cannot run here, so each is registered with host code made from the same source.
struct Image {
  std::string cubin;
  Simulated run;
  std::shared_ptr<std::mutex> busy = std::make_shared<std::mutex>();  // Runs must not overlap.
};

inline std::deque<Image> images;
inline Device *running_on;

struct Module : Object {
  const Image *image;
};

struct Function : Object {
  Handle module;
  KernelInfo info;
};

inline void cuModuleLoadData(Handle *handle, const char *data) {
  auto matches = [=](const Image &image) {
    return std::mismatch(image.cubin.begin(), image.cubin.end(), data).first == image.cubin.end();
  };
  auto image = std::find_if(images.rbegin(), images.rend(), matches);
  require(image != images.rend(), INVALID_IMAGE);
  require(compute_major(image->cubin) == current()->major(), NO_BINARY_FOR_GPU);
  create<Module>(handle, "modules").image = &*image;
}

inline void cuModuleGetFunction(Handle *handle, Handle module, const char *name) {
  require(find<Module>(module)->device == current(), INVALID_HANDLE);
  KernelInfo info = kernel_info(find<Module>(module)->image->cubin, name);
  Function &function = create<Function>(handle, nullptr);
  function.module = module;
  function.info = info;
}

inline void cuModuleUnload(Handle module) {
  require(find<Module>(module)->device == current(), INVALID_CONTEXT);
  destroy<Module>(module);
}

// CUDA_KERNEL_NODE_PARAMS.
struct LaunchParams {
  Handle function;
  unsigned grid[3], block[3], shared_bytes;
  void **params, **extra;
  Handle kernel, context;
};

// A checked launch, with its own copy of the kernel's one parameter.
class Launch {
  LaunchParams given;
  Handle module;
  std::vector<uint64_t> words;

 public:
  explicit Launch(const LaunchParams &params) : given(params) {
    auto function = find<Function>(given.function);
    require(find<Module>(module = function->module)->device == current(), INVALID_HANDLE);
    const unsigned most_blocks[] = {0x7FFFFFFF, 65535, 65535}, most_threads[] = {1024, 1024, 64};
    for (int axis = 0; axis < 3; ++axis) {
      require(given.grid[axis] - 1 < most_blocks[axis], INVALID_VALUE);
      require(given.block[axis] - 1 < most_threads[axis], INVALID_VALUE);
    }
    unsigned threads = given.block[0] * given.block[1] * given.block[2];
    require(threads <= function->info.max_threads, INVALID_VALUE);
    unsigned registers = numbers["registers"] = function->info.registers;
    require((threads + 31) / 32 * 32 * ((registers + 7) / 8 * 8) <= 65536, LAUNCH_OUT_OF_RESOURCES);
    require(given.shared_bytes <= 48 << 10 && given.params && !given.extra, INVALID_VALUE);
    words.resize((function->info.parameter_bytes + 7) / 8);
    memcpy(words.data(), given.params[0], function->info.parameter_bytes);
  }

  Device *device() const { return find<Module>(module, INVALID_VALUE)->device; }

  // A server's kernel begins with the address of its ring, which is in pinned memory.
  bool serves() const { return is_pinned((void *)words[0], 8); }

  void operator()() const {
    auto loaded = find<Module>(module, LAUNCH_FAILED);
    Access access;
    for (uint64_t word : words)
      if (heap.has_allocated(word)) access.open(word, 0, loaded->device);
    // The first is the fault record, whose last word may lead to the buffer that kernels print to.
    if (Heap::Entry *record = heap.holding(words[0], 8)) {
      Address output = *(Address *)(record->first + record->second.size - 8);
      if (heap.holding(output, 8)) access.open(output, 0, loaded->device);
    }
    void *params[] = {(void *)words.data()};
    running_on = loaded->device;
    const bool is_serving = serves();
    if (is_serving) heap.add_serving(1);
    {
      std::optional<Unlocked> unlocked;
      if (is_background || is_serving) unlocked.emplace();
      std::lock_guard guard(*loaded->image->busy);
      loaded->image->run(given.grid, given.block, params);
    }
    if (is_serving) heap.add_serving(-1);
    require(!loaded->device->sticky, loaded->device->sticky);
    ++numbers["kernels run"];
  }
};

inline void cuLaunchKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                           unsigned by, unsigned bz, unsigned shared_bytes, Handle stream,
                           void **params, void **extra) {
  Launch launch({function, {gx, gy, gz}, {bx, by, bz}, shared_bytes, params, extra});
  own_stream(stream)->serves |= launch.serves();
  own_stream(stream)->push(launch);
}
