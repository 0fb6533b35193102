// Tests device blocks and streams on the fake driver.
#include "cuda_ipc/device_block.hpp"

#include "cuda_support.hpp"

namespace spawnloader::cuda_ipc {
namespace {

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

}  // namespace
}  // namespace spawnloader::cuda_ipc
