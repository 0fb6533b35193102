// Tests device blocks and uploads against the fake driver in tests/cuda_double. The Python tests try each route between
// real processes.
#include <bit>
#include <cstdlib>
#include <utility>

#include "cuda_ipc/device_block.hpp"
#include "spawnloader/loader.hpp"
#include "support.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::cuda_ipc {
namespace {

using testing::error_text;

template <class... Arguments>
int ask(const char* function, Arguments... arguments) {
  static const auto path = workers::own_program().parent_path() / "double" / CUDA_DOUBLE;
  static std::string variable = "SPAWNLOADER_CUDA_DRIVER=" + workers::to_utf8(path);
  [[maybe_unused]] static const int set = ::putenv(variable.data());
  static const auto* const library = new workers::Library(path);
  return std::bit_cast<int (*)(Arguments...)>(library->symbol(function))(arguments...);
}

class Cuda : public ::testing::Test {
  void SetUp() override { violations_ = ask("double_violations"); }
  void TearDown() override {
    ask("double_fail", "", -1);
    EXPECT_EQ(ask("double_live"), 0);
    EXPECT_EQ(ask("double_violations"), violations_);
  }

  int violations_ = 0;
};

template <class T>
Address address_of(T* pointer) {
  return std::bit_cast<Address>(pointer);
}

/// Runs the work with its first call of the driver failing, then its second, and so on. Returns how many there were.
template <class Expected>
int fail_each_call(const auto& work) {
  for (int skip = 0;; ++skip) {
    ask("double_fail", "", skip);
    const std::string text = error_text<Expected>(work);
    if (ask("double_fail", "", -1) != 0) return skip;
    if (!text.starts_with("(nothing")) {
      EXPECT_MENTIONS(text, "out of device memory");
    }
    EXPECT_EQ(ask("double_live"), 0) << text;
  }
}

TEST_F(Cuda, EachRouteCarriesBytesOrFailsCleanlyAtAnyCall) {
  for (const Route route : {Route::virtual_memory, Route::legacy, Route::staging}) {
    const int calls = fail_each_call<Error>([&] {
      const auto device = std::make_shared<Device>(1);
      const DeviceBlock made(device, route, 100);
      const DeviceBlock opened(device, made.ipc_name());
      const std::uint64_t sent = 0x1234567890;
      std::uint64_t received = 0;
      device->copy(opened.address() + 92, address_of(&sent), sizeof sent, nullptr);
      device->synchronize(nullptr);
      device->copy(address_of(&received), made.address() + 92, sizeof received, nullptr);
      EXPECT_EQ(received, sent);
    });
    EXPECT_GT(calls, 5);
  }
}

TEST_F(Cuda, TheDoubleRunsStreamsLate) {
  const auto device = std::make_shared<Device>(0);
  const DeviceMemory memory(device, 1);
  const Stream side(device);
  char byte = 'a';
  device->copy(memory.address(), address_of(&byte), 1, side.handle());
  const Event written(device, side.handle());
  device->copy(address_of(&byte), memory.address(), 1, nullptr);
  EXPECT_NE(byte, 'a');
  EXPECT_FALSE(written.has_passed());
  written.precede(nullptr);
  device->copy(address_of(&byte), memory.address(), 1, nullptr);
  EXPECT_EQ(byte, 'a');
}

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
