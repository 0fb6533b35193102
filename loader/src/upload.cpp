// Copies batches into device memory, and reuses that memory once the program has finished reading it.
#include "upload.hpp"

#include <bit>
#include <map>
#include <mutex>
#include <optional>

#include "shm/pool.hpp"

namespace spawnloader {
namespace {

constexpr std::size_t device_alignment = 256;
// This many spare allocations cover the batches that are being uploaded and used. Any more are freed.
constexpr std::size_t max_spares = 4;
constexpr std::uintptr_t per_thread_stream = 2;  // CU_STREAM_PER_THREAD and cudaStreamPerThread

}  // namespace

/// Holds the device memory of dropped batches. Any thread may return memory, even after the loader is gone.
struct Upload::SparePool {
  struct Spare {
    std::unique_ptr<cuda_ipc::DeviceMemory> memory;
    std::unique_ptr<cuda_ipc::Event> read;
  };

  void take_back(std::unique_ptr<cuda_ipc::DeviceMemory> memory) noexcept try {
    const std::scoped_lock lock(mutex);
    if (!reading_stream) return;
    auto read = std::make_unique<cuda_ipc::Event>(device, *reading_stream);
    const std::size_t size = memory->size();
    spares.emplace(size, Spare{std::move(memory), std::move(read)});
    if (spares.size() > max_spares) spares.erase(spares.begin());
  } catch (const std::exception&) {
    return;  // The memory is freed instead, which waits for the device.
  }

  cuda_ipc::SharedDevice device;
  /// It is empty once the loader has gone, because the program may then destroy the stream.
  std::optional<cuda_ipc::StreamHandle> reading_stream;
  std::mutex mutex;
  std::multimap<std::size_t, Spare> spares;
};

Upload::Upload(int device, void* reading_stream)
    : device_(std::make_shared<cuda_ipc::Device>(device)),
      stream_(device_),
      spare_pool_(std::make_shared<SparePool>()),
      uploader_(device_, stream_.handle()) {
  spare_pool_->device = device_;
  // The per-thread stream would mean that of the thread that drops a batch. The default stream waits for them all.
  const bool is_per_thread = std::bit_cast<std::uintptr_t>(reading_stream) == per_thread_stream;
  spare_pool_->reading_stream = is_per_thread ? nullptr : static_cast<cuda_ipc::StreamHandle>(reading_stream);
}

Upload::~Upload() {
  const std::scoped_lock lock(spare_pool_->mutex);
  spare_pool_->reading_stream.reset();
  spare_pool_->spares.clear();
}

std::shared_ptr<std::byte> Upload::allocate(std::size_t size) {
  std::unique_ptr<cuda_ipc::DeviceMemory> memory;
  {
    const std::scoped_lock lock(spare_pool_->mutex);
    if (const auto spare = spare_pool_->spares.lower_bound(size); spare != spare_pool_->spares.end()) {
      spare->second.read->precede(stream_.handle());
      memory = std::move(spare_pool_->spares.extract(spare).mapped().memory);
    }
  }
  if (!memory) memory = std::make_unique<cuda_ipc::DeviceMemory>(device_, size);
  auto* const data = std::bit_cast<std::byte*>(memory->address());
  const std::shared_ptr<cuda_ipc::DeviceMemory> held(
      memory.release(), [spare_pool = spare_pool_](cuda_ipc::DeviceMemory* dropped) {
        spare_pool->take_back(std::unique_ptr<cuda_ipc::DeviceMemory>(dropped));
      });
  return {held, data};
}

Upload::Transfer Upload::start(Batch batch, const workers::HostPool& pool) {
  std::size_t size = 0;
  for (const Batch::Field& field : batch.fields()) {
    for (const View& view : field.views) size += shm::round_up(view.bytes(), device_alignment);
  }
  const auto memory = allocate(size);
  std::byte* place = memory.get();
  std::vector<Batch::Field> fields = batch.fields();
  try {
    for (Batch::Field& field : fields) {
      for (View& view : field.views) {
        const std::span source(static_cast<const std::byte*>(view.data()), view.bytes());
        uploader_.copy(std::bit_cast<cuda_ipc::Address>(place), source, pool.segment_at(source.data()));
        view = View({memory, place}, view.type(), view.shape(), device_->ordinal());
        place += shm::round_up(source.size(), device_alignment);
      }
    }
    auto done = std::make_unique<cuda_ipc::Event>(device_, stream_.handle());
    Batch target(batch.indices(), std::move(fields));
    return {std::move(batch), std::move(target), std::move(done)};
  } catch (const cuda_ipc::Error&) {
    device_->synchronize(stream_.handle());  // The copies that were queued still use both batches.
    throw;
  }
}

Batch Upload::Transfer::finish() {
  done_->wait();
  done_.reset();
  return std::move(target_);
}

Upload::Transfer::~Transfer() {
  try {
    if (done_) done_->wait();
  } catch (const cuda_ipc::Error&) {
    return;  // The context is lost, so no copy can still be running.
  }
}

}  // namespace spawnloader
