// A hash table from the address of a Python object to a number. It holds no reference to the object.
#pragma once

#include <Python.h>

#include <cstdint>
#include <utility>
#include <vector>

namespace spawnloader::python {

inline constexpr std::uint32_t no_number = UINT32_MAX;

/// Combines two hashes, so that their order matters.
constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) noexcept {
  hash = (hash ^ (hash >> 29)) * 0xBF58476D1CE4E5B9 + value;
  hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 31);
}

/// Whether an int may be what `id()` gives.
constexpr bool may_be_address(long long value) noexcept {
  return value >= 1LL << 16 && value < 1LL << 47 && value % 8 == 0;
}

class ObjectTable {
 public:
  std::uint32_t find(std::uintptr_t address) const noexcept { return slots_[place(address)].number; }
  std::uint32_t find(const PyObject* object) const noexcept { return find(reinterpret_cast<std::uintptr_t>(object)); }

  /// Setting `no_number` removes the object.
  void set(const PyObject* object, std::uint32_t number) {
    if (used_ * 3 > slots_.size() * 2) grow();
    put({reinterpret_cast<std::uintptr_t>(object), number});
  }

 private:
  struct Slot {
    std::uintptr_t address = 0;
    std::uint32_t number = no_number;
  };

  // Objects that lie in one page get neighbouring slots, because they are usually met one after another.
  std::size_t place(std::uintptr_t address) const noexcept {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = (mix(0, address >> 12) + (address >> 5)) & mask;
    for (std::size_t step = 1; slots_[at].address != 0 && slots_[at].address != address; ++step) {
      at = (at + step) & mask;
    }
    return at;
  }

  void put(const Slot& slot) noexcept {
    Slot& found = slots_[place(slot.address)];
    used_ += found.address == 0 ? 1 : 0;
    found = slot;
  }

  void grow() {
    const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    used_ = 0;
    for (const Slot& slot : old) {
      if (slot.number != no_number) put(slot);
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::size_t used_ = 0;
};

}  // namespace spawnloader::python
