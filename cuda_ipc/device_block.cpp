// Creates and opens device blocks by each of the three routes.
#include "cuda_ipc/device_block.hpp"

#include <algorithm>
#include <optional>
#include <random>
#include <sstream>

#include "cuda_ipc/driver.hpp"
#include "cuda_ipc/handles.hpp"
#include "cuda_ipc/registration.hpp"
#include "shm/pool.hpp"

namespace spawnloader::cuda_ipc {
namespace {

// The driver packs smaller allocations together, and a legacy handle would export their neighbours too.
constexpr std::size_t legacy_step = std::size_t{2} << 20;

void require_shareable_memory(const Device& device) {
  CUdevice handle = 0;
  int supported = 0;
  check(driver().cuDeviceGet(&handle, device.ordinal()), "cuDeviceGet");
  check(driver().cuDeviceGetAttribute(&supported, shareable_attribute(), handle), "cuDeviceGetAttribute");
  if (supported == 0) throw Error("this GPU or its driver does not support shareable virtual memory");
}

CUmemLocation location_of(const Device& device) {
  CUmemLocation location{};
  location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  location.id = device.ordinal();
  return location;
}

}  // namespace

/// Each resource is stored here as soon as it is acquired, so that it is freed if a later step fails.
struct DeviceBlock::Body {
  explicit Body(SharedDevice owner) : device(std::move(owner)) {}
  Body(Body&&) = delete;
  ~Body() {
    const Device::Current current(*device);
    if (!current) return;
    // Unmapping does not wait, and a kernel that still reads the memory would then break the whole context.
    if (address != 0) current.functions().cuCtxSynchronize();
    if (mapped) current.functions().cuMemUnmap(reserved, size);
    if (reserved != 0) current.functions().cuMemAddressFree(reserved, size);
    if (physical) current.functions().cuMemRelease(*physical);
    if (opened != 0) current.functions().cuIpcCloseMemHandle(opened);
  }

  std::string create_virtual() {
    require_shareable_memory(*device);
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location_of(*device);
    make_shareable(properties);
    std::size_t step = 0;
    check(driver().cuMemGetAllocationGranularity(&step, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
          "cuMemGetAllocationGranularity");
    size = shm::round_up(size, step);
    CUmemGenericAllocationHandle made = 0;
    check(driver().cuMemCreate(&made, size, &properties, 0), "cuMemCreate");
    physical = made;
    exported.emplace(made);
    map();
    return exported->name();
  }

  void map() {
    check(driver().cuMemAddressReserve(&reserved, size, 0, 0, 0), "cuMemAddressReserve");
    check(driver().cuMemMap(reserved, size, 0, *physical, 0), "cuMemMap");
    mapped = true;
    const CUmemAccessDesc access{.location = location_of(*device), .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check(driver().cuMemSetAccess(reserved, size, &access, 1), "cuMemSetAccess");
    address = reserved;
  }

  std::string create_legacy() {
    // The attribute that cuda.h suggests for this is unknown to drivers before CUDA 12, so the calls themselves decide.
    size = shm::round_up(size, legacy_step);
    address = memory.emplace(device, size).address();
    CUipcMemHandle handle{};
    check(driver().cuIpcGetMemHandle(&handle, address), "cuIpcGetMemHandle");
    std::string name;
    for (const char byte : handle.reserved) name += std::to_string(static_cast<unsigned char>(byte)) + " ";
    return name;
  }

  void open_legacy(std::istream& words) {
    CUipcMemHandle handle{};
    for (char& byte : handle.reserved) {
      unsigned value = 0;
      words >> value;
      byte = static_cast<char>(value);
    }
    check(driver().cuIpcOpenMemHandle(&opened, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS), "cuIpcOpenMemHandle");
    address = opened;
  }

  std::string stage(shm::Segment mapping) {
    segment = std::make_shared<shm::Segment>(std::move(mapping));
    registration = Registration::of(device, segment);
    const std::byte* const start = segment->bytes().data();
    address = registration ? registration->address_of(start) : reinterpret_cast<Address>(start);
    return segment->name();
  }

  SharedDevice device;
  std::size_t size = 0;
  Address address = 0;
  std::optional<CUmemGenericAllocationHandle> physical;
  std::optional<ExportedHandle> exported;
  CUdeviceptr reserved = 0;
  bool mapped = false;
  std::optional<DeviceMemory> memory;
  CUdeviceptr opened = 0;
  std::shared_ptr<const shm::Segment> segment;
  std::shared_ptr<const Registration> registration;
};

DeviceBlock::DeviceBlock(SharedDevice device, Route route, std::size_t size)
    : body_(std::make_unique<Body>(std::move(device))) {
  const Device::Current current(*body_->device);
  current.require();
  body_->size = std::max<std::size_t>(size, 1);
  const std::string name = route == Route::virtual_memory ? body_->create_virtual()
                           : route == Route::legacy       ? body_->create_legacy()
                                                          : body_->stage(shm::Segment::create(body_->size));
  size_ = body_->size;
  address_ = body_->address;
  // The system reuses handles, so a random number keeps a cache of opened blocks from confusing two.
  ipc_name_ = std::to_string(std::random_device()()) + " " + std::to_string(static_cast<int>(route)) + " " +
              std::to_string(size_) + " " + name;
}

DeviceBlock::DeviceBlock(SharedDevice device, const std::string& ipc_name)
    : body_(std::make_unique<Body>(std::move(device))), ipc_name_(ipc_name) {
  const Device::Current current(*body_->device);
  current.require();
  std::istringstream words(ipc_name);
  std::string name;
  int route = -1;
  words >> name >> route >> body_->size;
  if (route == static_cast<int>(Route::legacy) && words) {
    body_->open_legacy(words);
  } else if (route == static_cast<int>(Route::virtual_memory) && words >> name) {
    body_->physical = import_handle(name);
    body_->map();
  } else if (route == static_cast<int>(Route::staging) && std::getline(words >> std::ws, name)) {
    body_->stage(shm::Segment::open(name, body_->size));
  } else {
    throw Error("this is not the IPC name of a device block: " + ipc_name);
  }
  size_ = body_->size;
  address_ = body_->address;
}

DeviceBlock::~DeviceBlock() = default;

}  // namespace spawnloader::cuda_ipc
