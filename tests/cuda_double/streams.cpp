// Implements the fake driver's streams, events and copies.
#include <algorithm>
#include <bit>
#include <cstring>
#include <thread>
#include <vector>

#include "double.hpp"

struct CUevent_st {
  std::shared_ptr<CUstream_st> stream;
  std::size_t position = 0;
  std::map<const CUstream_st*, std::size_t> after;
};

namespace cuda_double {
namespace {

using SharedStream = std::shared_ptr<CUstream_st>;

SharedStream new_stream(bool blocking) {
  return state().all_streams.emplace_back(
      std::make_shared<CUstream_st>(CUstream_st{.ordinal = current_device(), .blocking = blocking}));
}

SharedStream legacy_stream() {
  static auto* const by_device = new std::map<int, SharedStream>;
  SharedStream& stream = (*by_device)[current_device()];
  return stream ? stream : stream = new_stream(false);
}

SharedStream find(CUstream handle) {
  const int ordinal = current_device();
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return legacy_stream();
  if (handle == CU_STREAM_PER_THREAD) {
    static auto* const by_thread = new std::map<std::pair<std::thread::id, int>, SharedStream>;
    SharedStream& stream = (*by_thread)[{std::this_thread::get_id(), ordinal}];
    return stream ? stream : stream = new_stream(true);
  }
  rule(state().streams.contains(handle) && handle->ordinal == ordinal, "the stream exists, in this context",
       CUDA_ERROR_INVALID_HANDLE);
  return state().streams.at(handle);
}

std::size_t end_of(const CUstream_st& stream) { return stream.done + stream.queue.size(); }

void run_until(CUstream_st& stream, std::size_t position) {
  while (stream.done < position) {
    const auto step = std::move(stream.queue.front());
    stream.queue.pop_front();
    ++stream.done;
    std::erase_if(state().uses, [&](const Use& use) { return use.stream == &stream && use.position < stream.done; });
    step();
  }
}

void run(CUstream_st& stream) { run_until(stream, end_of(stream)); }

CUevent_st point_in(const SharedStream& stream) { return {stream, end_of(*stream), stream->after}; }

void wait_for(CUstream_st& stream, CUevent_st point) {
  point.after[point.stream.get()] = point.position;
  for (const auto& [other, position] : point.after) stream.after[other] = std::max(stream.after[other], position);
  stream.queue.emplace_back([other = point.stream, position = point.position] { run_until(*other, position); });
}

/// Returns the stream, made to wait as the legacy default stream and the blocking streams do for each other.
SharedStream for_new_work(CUstream handle) {
  SharedStream stream = find(handle);
  if (stream->blocking) wait_for(*stream, point_in(legacy_stream()));
  if (stream != legacy_stream()) return stream;
  for (const SharedStream& other : state().all_streams) {
    if (other->blocking && other->ordinal == stream->ordinal) wait_for(*stream, point_in(other));
  }
  return stream;
}

bool overlaps(const Use& use, CUdeviceptr address, std::size_t size) {
  return use.address < address + size && address < use.address + use.size;
}

void require_order(CUstream_st& stream, CUdeviceptr address, std::size_t size, bool writes) {
  for (const Use& use : state().uses) {
    if (use.stream == &stream || !(writes || use.writes) || !overlaps(use, address, size)) continue;
    rule(use.position < stream.after[use.stream], "an event orders two streams that use the same memory");
  }
}

}  // namespace

void require_unused(CUdeviceptr address, std::size_t size) {
  rule(std::ranges::none_of(state().uses, [&](const Use& use) { return overlaps(use, address, size); }),
       "memory is freed only after the copies that use it");
}

}  // namespace cuda_double

using namespace cuda_double;

extern "C" {

CUresult CUDAAPI cuCtxSynchronize() {
  return call(
      __func__,
      [] {
        for (const SharedStream& stream : state().all_streams) {
          if (stream->ordinal == current_device()) run(*stream);
        }
      },
      true);
}

CUresult CUDAAPI cuStreamCreate(CUstream* handle, unsigned int flags) {
  return call(__func__, [&] {
    const SharedStream stream = new_stream((flags & CU_STREAM_NON_BLOCKING) == 0);
    state().streams[*handle = stream.get()] = stream;
  });
}

// It returns at once, and the stream's work is still to run.
CUresult CUDAAPI cuStreamDestroy(CUstream handle) {
  return call(__func__, [&] { rule(state().streams.erase(find(handle).get()) == 1, "the stream was created"); }, true);
}

CUresult CUDAAPI cuStreamSynchronize(CUstream handle) {
  return call(__func__, [&] { run(*find(handle)); }, true);
}

CUresult CUDAAPI cuStreamWaitEvent(CUstream handle, CUevent event, unsigned int /*flags*/) {
  return call(__func__, [&] { wait_for(*for_new_work(handle), *event); });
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
    const auto stream = for_new_work(handle);
    rule(event->stream->ordinal == stream->ordinal, "an event is recorded in its own context",
         CUDA_ERROR_INVALID_HANDLE);
    *event = point_in(stream);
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
    const auto stream = for_new_work(handle);
    const int ordinal = stream->ordinal;
    // As the real driver does, it reads pageable memory at once, and writes it before it returns.
    std::vector<std::byte> staged;
    if (resolve(source, size, ordinal) == nullptr)
      staged.assign(std::bit_cast<std::byte*>(source), std::bit_cast<std::byte*>(source) + size);
    const bool to_pageable = resolve(target, size, ordinal) == nullptr;
    require_order(*stream, source, size, false);
    require_order(*stream, target, size, true);
    if (staged.empty()) state().uses.push_back({stream.get(), end_of(*stream), source, size, false});
    state().uses.push_back({stream.get(), end_of(*stream), target, size, true});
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
