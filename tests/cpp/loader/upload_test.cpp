// Tests a Loader that uploads its batches, on the fake driver.
#include <thread>
#include <utility>

#include "cuda_support.hpp"
#include "spawnloader/loader.hpp"

namespace spawnloader::cuda_ipc {
namespace {

TEST_F(Cuda, AStalledReaderSeesEveryUploadedBatchWhole) {
  constexpr std::size_t batches = 30;
  constexpr std::size_t bytes = std::size_t{2} * 3000 * sizeof(float);
  const auto device = std::make_shared<Device>(1);
  const Stream reader(device);
  const DeviceMemory seen(device, batches * bytes);
  const int allocations = ask("double_calls", "cuMemAlloc");
  const int registrations = ask("double_calls", "cuMemHostRegister");
  Loader loader(
      "obedient",
      {.argument = "size 60", .batch_size = 2, .workers = 2, .cuda_device = 1, .cuda_stream = reader.handle()});
  Address place = seen.address();
  for (const Batch& batch : loader) {
    EXPECT_EQ(batch["values"].cuda_device(), 1);
    device->copy(std::exchange(place, place + bytes), address_of(batch["values"].data()), bytes, reader.handle());
  }
  std::vector<float> values(batches * bytes / sizeof(float));
  device->copy(address_of(values.data()), seen.address(), seen.size(), reader.handle());
  for (std::size_t item = 0; item < values.size(); ++item)
    ASSERT_EQ(static_cast<std::size_t>(values[item]), item / 3000);
  EXPECT_LT(ask("double_calls", "cuMemAlloc") - allocations, 12);
  EXPECT_GT(ask("double_calls", "cuMemHostRegister"), registrations);
}

TEST_F(Cuda, ABatchReadOnThePerThreadStreamMayBeDroppedOnAnotherThread) {
  constexpr std::size_t batches = 8;
  constexpr std::size_t bytes = std::size_t{3000} * sizeof(float);
  auto* const per_thread = std::bit_cast<StreamHandle>(std::uintptr_t{2});
  const auto device = std::make_shared<Device>(0);
  const DeviceMemory seen(device, batches * bytes);
  Loader loader("obedient", {.argument = "size 8", .workers = 0, .cuda_device = 0, .cuda_stream = per_thread});
  Address place = seen.address();
  while (std::optional<Batch> batch = loader.next()) {
    device->copy(std::exchange(place, place + bytes), address_of((*batch)["values"].data()), bytes, per_thread);
    std::thread([&] { batch.reset(); }).join();
  }
  std::vector<float> values(batches * 3000);
  device->copy(address_of(values.data()), seen.address(), seen.size(), per_thread);
  for (std::size_t batch = 0; batch < batches; ++batch)
    EXPECT_EQ(static_cast<std::size_t>(values[batch * 3000]), batch);
}

TEST_F(Cuda, ABatchOutlivesItsLoaderAndItsStream) {
  const auto device = std::make_shared<Device>(0);
  const DeviceMemory seen(device, sizeof(float));
  std::optional<Batch> kept;
  {
    const Stream reader(device);
    kept = Loader("obedient", {.workers = 0, .cuda_device = 0, .cuda_stream = reader.handle()}).next();
    device->copy(seen.address(), address_of(kept.value()["values"].data()), sizeof(float), reader.handle());
  }
  kept.reset();
  EXPECT_EQ(ask("double_take_violations"), 0);
}

TEST_F(Cuda, AnUploadFailsCleanlyAtAnyCall) {
  const int calls = fail_each_call<CudaError>([] {
    Loader loader("obedient", {.argument = "size 3", .workers = 0, .cuda_device = 0});
    EXPECT_EQ(std::ranges::distance(loader.begin(), Loader::end()), 3);
  });
  EXPECT_GT(calls, 15);
  EXPECT_MENTIONS(error_text<CudaError>([] { const Loader loader("obedient", {.workers = 0, .cuda_device = 2}); }),
                  "no CUDA device 2");
}

}  // namespace
}  // namespace spawnloader::cuda_ipc
