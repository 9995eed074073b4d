// The calls on streams and events.
#pragma once

#include <chrono>
#include <thread>
#include <utility>

#include "state.h"

// Ordering with the legacy stream is not modelled, so only non-blocking streams can be made.
inline void cuStreamCreate(Handle *stream, unsigned flags) {
  require(flags == 1, NOT_SUPPORTED);
  create<Stream>(stream, "streams");
}

inline void cuStreamDestroy(Handle handle) {
  auto stream = find<Stream>(handle);
  stream->run_to(stream->queued);
  destroy<Stream>(handle);
}

inline void cuStreamSynchronize(Handle handle) {
  auto stream = any_stream(handle);
  stream->wait_for(stream->queued);
  for (auto &[_, pool] : pools) pool->trim_to(pool->threshold);
}

inline void query(std::shared_ptr<Stream> stream, uint64_t position) {
  if (stream->finished >= position) return;
  if (!numbers["background"] && !stream->serves) return stream->wait_for(position);
  if (!std::exchange(stream->has_thread, true)) {
    std::thread([stream] {
      std::lock_guard guard(lock);
      is_background = true;
      while (stream->finished < stream->queued) stream->run_to(stream->queued);
      stream->has_thread = false;
    }).detach();
  }
  throw NOT_READY;
}

inline void cuStreamQuery(Handle handle) { query(any_stream(handle), any_stream(handle)->queued); }

inline void cuCtxRecordEvent(Device *context, Handle handle) {
  auto event = find<Event>(handle);
  require(event->device == context, INVALID_HANDLE);
  event->places.clear();
  for (auto &[_, object] : objects)
    if (auto stream = std::dynamic_pointer_cast<Stream>(object); stream && stream->device == context)
      event->places.emplace_back(stream, stream->queued);
}

inline void cuEventCreate(Handle *event, unsigned flags) {
  constexpr unsigned DISABLE_TIMING = 2;
  require(flags < 4, INVALID_VALUE);
  create<Event>(event, "events").timed = !(flags & DISABLE_TIMING);
}

inline void cuEventDestroy(Handle event) { destroy<Event>(event); }

inline void cuEventRecord(Handle handle, Handle stream_handle) {
  auto event = find<Event>(handle);
  auto stream = any_stream(stream_handle);
  require(stream->device == event->device, INVALID_HANDLE);
  stream->push([stamp = event->milliseconds = std::make_shared<double>()] {
    auto now = std::chrono::steady_clock::now().time_since_epoch();
    *stamp = std::chrono::duration<double, std::milli>(now).count();
  });
  event->places = {{stream, stream->queued}};
}

inline void cuEventSynchronize(Handle handle) {
  for (auto [stream, position] : std::vector(find<Event>(handle)->places)) stream->wait_for(position);
}

inline void cuEventQuery(Handle handle) {
  for (auto [stream, position] : std::vector(find<Event>(handle)->places)) query(stream, position);
}

inline void cuStreamWaitEvent(Handle stream, Handle handle, unsigned flags) {
  require(flags == 0, INVALID_VALUE);
  any_stream(stream)->push([places = find<Event>(handle)->places] {
    for (auto [other, position] : places) other->run_to(position);
  });
}

inline void cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  for (auto event : {find<Event>(start), find<Event>(end)}) {
    require(event->timed && event->milliseconds, INVALID_HANDLE);
    for (auto [stream, position] : event->places) require(stream->finished >= position, NOT_READY);
  }
  *milliseconds = *find<Event>(end)->milliseconds - *find<Event>(start)->milliseconds;
}
