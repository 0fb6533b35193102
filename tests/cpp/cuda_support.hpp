// Helpers for tests that run on the fake driver in tests/cuda_double.
#pragma once

#include <bit>
#include <cstdlib>

#include "cuda_ipc/device.hpp"
#include "support.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"

namespace spawnloader::cuda_ipc {

using testing::error_text;

/// Calls one of the fake driver's functions by its name.
template <class... Arguments>
int ask(const char* function, Arguments... arguments) {
  static const auto path = workers::own_program().parent_path() / "double" / CUDA_DOUBLE;
  static std::string variable = "SPAWNLOADER_CUDA_DRIVER=" + workers::to_utf8(path);
  [[maybe_unused]] static const int set = ::putenv(variable.data());
  static const auto* const library = new workers::Library(path);
  return std::bit_cast<int (*)(Arguments...)>(library->symbol(function))(arguments...);
}

class Cuda : public ::testing::Test {
  void SetUp() override { ask("double_take_violations"); }
  void TearDown() override {
    ask("double_fail", "", -1);
    EXPECT_EQ(ask("double_live"), 0);
    EXPECT_EQ(ask("double_take_violations"), 0);
  }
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

}  // namespace spawnloader::cuda_ipc
