// Python draws its secret early in its start, and hashes no string before it has asked for its first arena of memory.
// So the secret is replaced at that moment. The host's Python side checks whether that has worked.
#include "workers/executable/hash_secret.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace spawnloader::host {
namespace {

/// PyObjectArenaAllocator
struct ArenaAllocator {
  void* context;
  void* (*allocate)(void* context, std::size_t size);
  void (*free)(void* context, void* arena, std::size_t size);
};

ArenaAllocator real_allocator{};
std::array<unsigned char, 24> secret{};
void* pythons_secret = nullptr;

void* allocate_arena(void* context, std::size_t size) {
  if (void* const target = std::exchange(pythons_secret, nullptr)) std::memcpy(target, secret.data(), secret.size());
  return real_allocator.allocate(context, size);
}

}  // namespace

void adopt_hash_secret(const std::function<void*(const char*)>& find) {
  const char* const text = std::getenv("SPAWNLOADER_HASH_SECRET");
  if (text == nullptr || std::strlen(text) != secret.size() * 2) return;
  for (std::size_t at = 0; at < secret.size(); ++at) std::from_chars(text + at * 2, text + at * 2 + 2, secret[at], 16);
  using Access = void (*)(ArenaAllocator*);
  const auto get = std::bit_cast<Access>(find("PyObject_GetArenaAllocator"));
  const auto set = std::bit_cast<Access>(find("PyObject_SetArenaAllocator"));
  pythons_secret = find("_Py_HashSecret");
  if (get == nullptr || set == nullptr || pythons_secret == nullptr) return;
  get(&real_allocator);
  ArenaAllocator ours = real_allocator;
  ours.allocate = allocate_arena;
  set(&ours);
}

}  // namespace spawnloader::host
