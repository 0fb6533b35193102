// Declares a fake CUDA driver with two devices. It rejects misuse that the real driver may happen to tolerate.
//
// Device addresses cannot be read by the CPU. Streams run nothing until someone waits for them, so a missing wait gives
// wrong bytes. Breaking a rule of cuda.h fails the call and is counted. So do two copies of the same bytes that no
// event puts in order, and freeing memory that a queued copy uses.
//
// The variable CUDA_DOUBLE holds words that change it: old, cuda-11 (it lacks the later attributes), no-device, no-vmm,
// no-legacy, no-room-to-open, zero-on-export, blind-vmm and blind-legacy (an import succeeds, but is of other memory).
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "shm/segment.hpp"

struct CUctx_st {
  int ordinal = 0;
  int references = 0;
};

struct CUstream_st {
  int ordinal = 0;
  std::deque<std::function<void()>> queue;
  std::size_t done = 0;
  bool blocking = false;  ///< Whether its work and that of the legacy default stream wait for each other.
  std::map<const CUstream_st*, std::size_t> after;  ///< How far other streams get before this one's next step.
};

namespace cuda_double {

struct Physical {
  spawnloader::shm::Segment segment;
  int ordinal;
  bool shareable;
  bool exported = false;
};

struct Range {
  enum class Kind { allocated, reserved, opened } kind;
  std::size_t size;
  std::shared_ptr<Physical> memory;
  bool accessible = false;
  int opens = 1;
};

/// One end of a copy that is queued and has not run.
struct Use {
  const CUstream_st* stream;
  std::size_t position;
  CUdeviceptr address;
  std::size_t size;
  bool writes;
};

struct State {
  std::mutex mutex;
  bool initialised = false;
  std::map<int, CUctx_st> contexts;
  std::map<CUstream, std::shared_ptr<CUstream_st>> streams;
  std::list<std::shared_ptr<CUstream_st>> all_streams;  ///< It has the default and the destroyed ones too.
  std::list<Use> uses;
  std::map<CUdeviceptr, Range> ranges;
  std::map<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  std::map<CUdeviceptr, std::size_t> registered;
  std::map<std::string, int> calls;
  int events = 0;
  int violations = 0;
  std::string failing;
  int skip = -1;
  std::int64_t free_bytes = -1;  ///< A negative number means no limit.
  std::uint32_t process = 0;     ///< It is added to the process's id, so that a test can play two processes.
};
State& state();

struct Failure {
  CUresult result;
};
/// If `holds` is false, it counts a violation and throws Failure.
void rule(bool holds, const char* text, CUresult result = CUDA_ERROR_INVALID_VALUE);
/// Runs an entry point under the lock. Failures are never injected into one that frees something.
CUresult call(const char* name, const std::function<void()>& body, bool frees = false);
bool has_flag(const std::string& word);
/// Returns the device of this thread's context, which must exist.
int current_device();
/// Fails if a queued copy uses any of these bytes.
void require_unused(CUdeviceptr address, std::size_t size);

inline constexpr CUdeviceptr first_address = CUdeviceptr{1} << 60U;
/// Returns the memory behind an address, or null for pageable memory. Throws if the range is not fully mapped.
std::byte* resolve(CUdeviceptr address, std::size_t size, int ordinal);

std::string flags();
std::int64_t process_id();
extern const CUmemAllocationHandleType own_handle_type;
bool is_right_metadata(const void* metadata);
/// Makes a real OS handle to a few bytes of text.
void export_text(const std::string& text, void* handle);
std::string import_text(void* handle);

}  // namespace cuda_double
