// Python draws its secret early in its start. It then copies its configuration with the raw allocator, before it hashes
// any string, so that allocator replaces the secret. The host's Python side checks whether that has worked.
#include "workers/executable/hash_secret.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <cstring>

namespace spawnloader::host {
namespace {

/// PyMemAllocatorEx
struct Allocator {
  void* context;
  void* (*allocate)(void* context, std::size_t size);
  std::array<void*, 3> others;
};
constexpr int raw_domain = 0;

Allocator real_allocator{};
std::array<unsigned char, 24> secret{};
void* pythons_secret = nullptr;

void* allocate(void* context, std::size_t size) {
  // It writes only while Python starts, when there is no other thread.
  if (std::memcmp(pythons_secret, secret.data(), secret.size()) != 0) {
    std::memcpy(pythons_secret, secret.data(), secret.size());
  }
  return real_allocator.allocate(context, size);
}

}  // namespace

void adopt_hash_secret(const std::function<void*(const char*)>& find) {
  const char* const text = std::getenv("SPAWNLOADER_HASH_SECRET");
  if (text == nullptr || std::strlen(text) != secret.size() * 2) return;
  for (std::size_t at = 0; at < secret.size(); ++at) std::from_chars(text + at * 2, text + at * 2 + 2, secret[at], 16);
  using Access = void (*)(int domain, Allocator*);
  const auto get = std::bit_cast<Access>(find("PyMem_GetAllocator"));
  const auto set = std::bit_cast<Access>(find("PyMem_SetAllocator"));
  pythons_secret = find("_Py_HashSecret");
  if (get == nullptr || set == nullptr || pythons_secret == nullptr) return;
  get(raw_domain, &real_allocator);
  Allocator ours = real_allocator;
  ours.allocate = allocate;
  set(raw_domain, &ours);
}

}  // namespace spawnloader::host
