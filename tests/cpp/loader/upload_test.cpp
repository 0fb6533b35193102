// Tests a Loader that uploads its batches, on the fake driver.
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
