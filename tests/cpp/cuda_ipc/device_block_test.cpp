// Tests device blocks and streams on the fake driver.
#include "cuda_ipc/device_block.hpp"

#include "cuda_support.hpp"

namespace spawnloader::cuda_ipc {
namespace {

TEST_F(Cuda, EachRouteCarriesBytesOrFailsCleanlyAtAnyCall) {
  for (const Route route : {Route::virtual_memory, Route::legacy, Route::staging}) {
    const int calls = fail_each_call<Error>([&] {
      const auto device = std::make_shared<Device>(1);
      ask("double_play_process", 0);
      const DeviceBlock made(device, route, 100);
      ask("double_play_process", 1);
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

TEST_F(Cuda, ABlockIsFreedOnlyAfterTheCopiesThatUseIt) {
  const auto device = std::make_shared<Device>(0);
  const Stream side(device);
  const DeviceMemory target(device, 1);
  for (const Route route : {Route::virtual_memory, Route::legacy, Route::staging}) {
    ask("double_play_process", 0);
    const DeviceBlock made(device, route, 1);
    ask("double_play_process", 1);
    const DeviceBlock opened(device, made.ipc_name());
    for (const DeviceBlock* block : {&made, &opened})
      device->copy(target.address(), block->address(), 1, side.handle());
  }
  EXPECT_EQ(ask("double_take_violations"), 0);
}

TEST_F(Cuda, TheDoubleRunsStreamsLateAndRefusesAUseBeforeTheEvent) {
  const auto device = std::make_shared<Device>(0);
  const DeviceMemory memory(device, 1);
  const Stream side(device);
  char byte = 'a';
  device->copy(memory.address(), address_of(&byte), 1, side.handle());
  const Event written(device, side.handle());
  byte = 'b';
  EXPECT_THROW(device->copy(address_of(&byte), memory.address(), 1, nullptr), Error);
  EXPECT_EQ(ask("double_take_violations"), 1);
  EXPECT_FALSE(written.has_passed());
  written.precede(nullptr);
  device->copy(address_of(&byte), memory.address(), 1, nullptr);
  EXPECT_EQ(byte, 'a');
}

TEST_F(Cuda, TheDoubleRefusesALegacyHandleInItsOwnProcessAndACallWithoutAContext) {
  const auto device = std::make_shared<Device>(0);
  const DeviceBlock made(device, Route::legacy, 1);
  EXPECT_THROW(DeviceBlock(device, made.ipc_name()), Error);
  Address address = 0;
  EXPECT_NE(ask("cuMemAlloc_v2", &address, std::size_t{1}), 0);
  EXPECT_EQ(ask("double_take_violations"), 2);
}

}  // namespace
}  // namespace spawnloader::cuda_ipc
