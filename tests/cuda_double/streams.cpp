// Implements the fake driver's streams, events and copies.
#include <bit>
#include <cstring>
#include <vector>

#include "double.hpp"

struct CUevent_st {
  std::shared_ptr<CUstream_st> stream;
  std::size_t position = 0;
};

namespace cuda_double {
namespace {

std::shared_ptr<CUstream_st> find(CUstream handle) {
  const int ordinal = current_device();
  if (handle == nullptr) {
    auto& stream = state().default_streams[ordinal];
    if (!stream) stream = std::make_shared<CUstream_st>(CUstream_st{.ordinal = ordinal});
    return stream;
  }
  rule(state().streams.contains(handle) && handle->ordinal == ordinal, "the stream is of this context",
       CUDA_ERROR_INVALID_HANDLE);
  return state().streams.at(handle);
}

void run_until(CUstream_st& stream, std::size_t position) {
  while (stream.done < position) {
    const auto step = std::move(stream.queue.front());
    stream.queue.pop_front();
    ++stream.done;
    step();
  }
}

void run(CUstream_st& stream) { run_until(stream, stream.done + stream.queue.size()); }

}  // namespace

void run_all_streams() {
  for (const auto& [handle, stream] : state().streams) run(*stream);
  for (const auto& [ordinal, stream] : state().default_streams) run(*stream);
}

}  // namespace cuda_double

using namespace cuda_double;

extern "C" {

CUresult CUDAAPI cuStreamCreate(CUstream* handle, unsigned int /*flags*/) {
  return call(__func__, [&] {
    const auto stream = std::make_shared<CUstream_st>(CUstream_st{.ordinal = current_device()});
    state().streams[*handle = stream.get()] = stream;
  });
}

CUresult CUDAAPI cuStreamDestroy(CUstream handle) {
  return call(
      __func__,
      [&] {
        run(*find(handle));
        state().streams.erase(handle);
      },
      true);
}

CUresult CUDAAPI cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] { run(*find(handle)); }, true);
}

CUresult CUDAAPI cuStreamWaitEvent(CUstream handle, CUevent event, unsigned int /*flags*/) {
  return call(__func__, [&] {
    find(handle)->queue.emplace_back([point = *event] { run_until(*point.stream, point.position); });
  });
}

CUresult CUDAAPI cuEventCreate(CUevent* event, unsigned int /*flags*/) {
  return call(__func__, [&] {
    *event = new CUevent_st{find(nullptr)};
    ++state().events;
  });
}

CUresult CUDAAPI cuEventDestroy(CUevent event) {
  return call(
      __func__,
      [&] {
        delete event;
        --state().events;
      },
      true);
}

CUresult CUDAAPI cuEventRecord(CUevent event, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = find(handle);
    rule(event->stream->ordinal == stream->ordinal, "an event is recorded in its own context",
         CUDA_ERROR_INVALID_HANDLE);
    *event = {stream, stream->done + stream->queue.size()};
  });
}

CUresult CUDAAPI cuEventQuery(CUevent event) {
  return call(__func__, [&] {
    if (event->stream->done < event->position) throw Failure{CUDA_ERROR_NOT_READY};
  });
}

CUresult CUDAAPI cuEventSynchronize(CUevent event) {
  return call(__func__, [&] { run_until(*event->stream, event->position); }, true);
}

CUresult CUDAAPI cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream handle) {
  return call(__func__, [&] {
    const auto stream = find(handle);
    const int ordinal = stream->ordinal;
    // As the real driver does, it reads pageable memory at once, and writes it before it returns.
    std::vector<std::byte> staged;
    if (resolve(source, size, ordinal) == nullptr)
      staged.assign(std::bit_cast<std::byte*>(source), std::bit_cast<std::byte*>(source) + size);
    const bool to_pageable = resolve(target, size, ordinal) == nullptr;
    stream->queue.emplace_back([=, staged = std::move(staged)] {
      const std::byte* const from = staged.empty() ? resolve(source, size, ordinal) : staged.data();
      std::byte* const to = to_pageable ? std::bit_cast<std::byte*>(target) : resolve(target, size, ordinal);
      rule(from != nullptr && to != nullptr, "memory stays registered while a copy is queued");
      std::memcpy(to, from, size);
    });
    if (to_pageable) run(*stream);
  });
}
}
