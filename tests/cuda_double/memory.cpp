// Implements the fake driver's allocations, mappings and IPC handles.
#include <algorithm>
#include <bit>
#include <cstring>
#include <sstream>
#include <utility>

#include "double.hpp"

namespace cuda_double {
namespace {

using spawnloader::shm::Segment;
constexpr std::size_t granularity = std::size_t{2} << 20;

std::uint32_t this_process() { return static_cast<std::uint32_t>(process_id()) + state().process; }

CUdeviceptr add_range(Range range) {
  static CUdeviceptr next = first_address;
  const CUdeviceptr address = next;
  next += (range.size / granularity + 2) * granularity;
  state().ranges.emplace(address, std::move(range));
  return address;
}

Range& range_at(CUdeviceptr base, Range::Kind kind) {
  current_device();
  const auto found = state().ranges.find(base);
  rule(found != state().ranges.end() && found->second.kind == kind, "the address is the base of such an allocation");
  return found->second;
}

std::shared_ptr<Physical> create(std::size_t size, bool shareable) {
  if (std::int64_t& left = state().free_bytes; left >= 0) {
    if (std::cmp_greater(size, left)) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
    left -= static_cast<std::int64_t>(size);
  }
  auto memory = std::make_shared<Physical>(Physical{Segment::create(size), current_device(), shareable});
  std::ranges::fill(memory->segment.bytes(), std::byte{0xCD});
  return memory;
}

std::string describe(Physical& memory) {
  if (!std::exchange(memory.exported, true) && has_flag("zero-on-export"))
    std::ranges::fill(memory.segment.bytes(), std::byte{0});
  std::ostringstream words;
  words << std::hex << memory.ordinal << ' ' << memory.segment.size() << ' ' << memory.segment.name();
  return words.str();
}

std::shared_ptr<Physical> open(const std::string& text, const char* blind) {
  std::istringstream words(text);
  int ordinal = 0;
  std::size_t size = 0;
  std::string name;
  if (has_flag("no-room-to-open")) throw Failure{CUDA_ERROR_OUT_OF_MEMORY};
  std::getline(words >> std::hex >> ordinal >> size >> std::ws, name);
  rule(ordinal == current_device(), "memory is opened on its own device");
  return has_flag(blind) ? create(size, false)
                         : std::make_shared<Physical>(Physical{Segment::open(name, size), ordinal, false});
}

CUmemGenericAllocationHandle add_handle(std::shared_ptr<Physical> memory) {
  static CUmemGenericAllocationHandle last = 0;
  state().handles.emplace(++last, std::move(memory));
  return last;
}

const std::shared_ptr<Physical>& physical(CUmemGenericAllocationHandle handle) {
  rule(state().handles.contains(handle), "the allocation's handle is valid");
  return state().handles.at(handle);
}

}  // namespace

std::byte* resolve(CUdeviceptr address, std::size_t size, int ordinal) {
  if (address < first_address) {
    auto place = state().registered.upper_bound(address);
    if (place == state().registered.begin() || address >= (--place)->first + place->second) return nullptr;
    rule(address + size <= place->first + place->second, "a copy stays within registered memory");
    return std::bit_cast<std::byte*>(address);
  }
  auto place = state().ranges.upper_bound(address);
  rule(place != state().ranges.begin(), "device memory exists");
  const auto& [base, range] = *--place;
  rule(range.accessible && address + size <= base + range.size, "a copy stays within accessible device memory");
  rule(range.memory->ordinal == ordinal, "memory is copied by its own device");
  return range.memory->segment.bytes().data() + (address - base);
}

}  // namespace cuda_double

using namespace cuda_double;

extern "C" {

CUresult CUDAAPI cuMemAlloc(CUdeviceptr* address, size_t size) {
  return call(__func__, [&] {
    rule(size != 0, "an allocation has a size");
    *address = add_range({Range::Kind::allocated, size, create(size, false), true});
  });
}

CUresult CUDAAPI cuMemFree(CUdeviceptr address) {
  return call(
      __func__,
      [&] {
        // cuda.h says only that this call "may" wait for the device.
        const std::size_t size = range_at(address, Range::Kind::allocated).size;
        require_unused(address, size);
        if (state().free_bytes >= 0) state().free_bytes += static_cast<std::int64_t>(size);
        state().ranges.erase(address);
      },
      true);
}

CUresult CUDAAPI cuMemHostRegister(void* memory, size_t size, unsigned int /*flags*/) {
  return call(__func__, [&] {
    const auto address = std::bit_cast<CUdeviceptr>(memory);
    rule(resolve(address, 1, current_device()) == nullptr, "memory is registered once",
         CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    state().registered[address] = size;
  });
}

CUresult CUDAAPI cuMemHostUnregister(void* memory) {
  return call(
      __func__,
      [&] {
        current_device();
        const auto address = std::bit_cast<CUdeviceptr>(memory);
        rule(state().registered.contains(address), "the base was registered", CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        require_unused(address, state().registered.at(address));
        state().registered.erase(address);
      },
      true);
}

CUresult CUDAAPI cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return call(__func__, [&] {
    if (has_flag("no-legacy")) throw Failure{CUDA_ERROR_NOT_SUPPORTED};
    *handle = {};
    const std::uint32_t exporter = this_process();
    std::memcpy(handle->reserved, &exporter, sizeof exporter);
    const std::string text = describe(*range_at(address, Range::Kind::allocated).memory);
    rule(sizeof exporter + text.size() < sizeof handle->reserved, "the double's own handle fits");
    text.copy(handle->reserved + sizeof exporter, text.size());
  });
}

CUresult CUDAAPI cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned int flags) {
  return call(__func__, [&] {
    rule(flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, "the flag is the only one allowed");
    std::uint32_t exporter = 0;
    std::memcpy(&exporter, handle.reserved, sizeof exporter);
    rule(exporter != this_process(), "a legacy handle is opened in another process", CUDA_ERROR_INVALID_CONTEXT);
    const auto memory = open(handle.reserved + sizeof exporter, "blind-legacy");
    for (auto& [base, range] : state().ranges) {
      if (range.kind != Range::Kind::opened || range.memory->segment.name() != memory->segment.name()) continue;
      ++range.opens;
      *address = base;
      return;
    }
    *address = add_range({Range::Kind::opened, memory->segment.size(), memory, true});
  });
}

CUresult CUDAAPI cuIpcCloseMemHandle(CUdeviceptr address) {
  return call(
      __func__,
      [&] {
        Range& range = range_at(address, Range::Kind::opened);
        if (--range.opens > 0) return;
        require_unused(address, range.size);
        state().ranges.erase(address);
      },
      true);
}

CUresult CUDAAPI cuMemGetAllocationGranularity(size_t* step, const CUmemAllocationProp* /*properties*/,
                                               CUmemAllocationGranularity_flags /*option*/) {
  return call(__func__, [&] { *step = granularity; });
}

CUresult CUDAAPI cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                             unsigned long long flags) {
  return call(__func__, [&] {
    rule(size != 0 && size % granularity == 0 && flags == 0, "the size is a multiple of the granularity");
    rule(properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
             properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->location.id == current_device(),
         "the memory is on the current device");
    rule(properties->requestedHandleTypes == own_handle_type, "the handle type is this system's");
    rule(is_right_metadata(properties->win32HandleMetaData), "only an NT handle has object attributes");
    *handle = add_handle(create(size, true));
  });
}

CUresult CUDAAPI cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call(__func__, [&] { rule(state().handles.erase(handle) == 1, "a handle is released once"); }, true);
}

CUresult CUDAAPI cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr /*wish*/,
                                     unsigned long long flags) {
  return call(__func__, [&] {
    rule(size != 0 && size % granularity == 0 && flags == 0, "a reservation is a multiple of the granularity");
    rule(alignment == 0 || std::has_single_bit(alignment), "the alignment is a power of two");
    *address = add_range({Range::Kind::reserved, size, nullptr});
  });
}

CUresult CUDAAPI cuMemAddressFree(CUdeviceptr address, size_t size) {
  return call(
      __func__,
      [&] {
        const Range& range = range_at(address, Range::Kind::reserved);
        rule(range.size == size && !range.memory, "a whole, unmapped reservation is freed");
        state().ranges.erase(address);
      },
      true);
}

CUresult CUDAAPI cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                          unsigned long long /*flags*/) {
  return call(__func__, [&] {
    Range& range = range_at(address, Range::Kind::reserved);
    rule(offset == 0 && size == range.size && size == physical(handle)->segment.size(), "a whole allocation is mapped");
    range.memory = physical(handle);
  });
}

CUresult CUDAAPI cuMemUnmap(CUdeviceptr address, size_t size) {
  return call(
      __func__,
      [&] {
        Range& range = range_at(address, Range::Kind::reserved);
        rule(range.size == size && range.memory, "a whole mapping is unmapped");
        require_unused(address, size);
        range = {range.kind, size, nullptr};
      },
      true);
}

CUresult CUDAAPI cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* access, size_t count) {
  return call(__func__, [&] {
    Range& range = range_at(address, Range::Kind::reserved);
    rule(range.memory && range.size == size && count == 1 && access->location.id == range.memory->ordinal,
         "access is set for a mapping, on its device");
    range.accessible = access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  });
}

CUresult CUDAAPI cuMemExportToShareableHandle(void* shareable, CUmemGenericAllocationHandle handle,
                                              CUmemAllocationHandleType type, unsigned long long /*flags*/) {
  return call(__func__, [&] {
    rule(type == own_handle_type && physical(handle)->shareable, "the memory was made for this handle type");
    export_text(describe(*physical(handle)), shareable);
  });
}

CUresult CUDAAPI cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shareable,
                                                CUmemAllocationHandleType type) {
  return call(__func__, [&] {
    rule(type == own_handle_type, "the handle type is this system's");
    *handle = add_handle(open(import_text(shareable), "blind-vmm"));
  });
}
}
