// Implements the fake driver's shareable handles on Linux.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "double.hpp"

namespace cuda_double {

const CUmemAllocationHandleType own_handle_type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

std::string flags() {
  const char* const text = std::getenv("CUDA_DOUBLE");
  return text != nullptr ? text : "";
}

std::int64_t process_id() { return ::getpid(); }

bool is_right_metadata(const void* metadata) { return metadata == nullptr; }

void export_text(const std::string& text, void* handle) {
  const int file = ::memfd_create("cuda-double", MFD_CLOEXEC);
  if (::write(file, text.data(), text.size()) < 0) throw Failure{CUDA_ERROR_OPERATING_SYSTEM};
  *static_cast<int*>(handle) = file;
}

std::string import_text(void* handle) {
  std::array<char, 256> text{};
  const auto file = static_cast<int>(reinterpret_cast<std::intptr_t>(handle));
  rule(::pread(file, text.data(), text.size() - 1, 0) > 0, "the descriptor is one of this process");
  return text.data();
}

}  // namespace cuda_double
