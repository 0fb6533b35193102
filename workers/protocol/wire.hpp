// Encodes and decodes the values that cross between processes.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "shm/ring.hpp"

// A number takes eight bytes. A string or a list is its length followed by its items. A record is the members that its
// static fields() returns. An enum must end in a member called count.
namespace spawnloader::workers::wire {

template <class T>
concept Number = std::integral<T> || std::is_enum_v<T>;
template <class T>
concept Record = requires(T& value) { T::fields(value); };

class Writer {
 public:
  explicit Writer(std::string& out) noexcept : out_(&out) {}

  void put(Number auto value) {
    const auto word = static_cast<std::uint64_t>(value);
    out_->append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  void put(std::string_view text) {
    put(text.size());
    out_->append(text);
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(items.size());
    for (const T& item : items) put(item);
  }
  template <Record T>
  void put(const T& record) {
    std::apply([&](const auto&... field) { (put(field), ...); }, T::fields(record));
  }

 private:
  std::string* out_;
};

/// Throws shm::Corruption instead of reading past the end or accepting a value that its type cannot hold.
class Reader {
 public:
  explicit Reader(std::string_view bytes) noexcept : rest_(bytes) {}

  template <Number T>
  void get(T& value) {
    std::uint64_t word = 0;
    std::memcpy(&word, take(sizeof word).data(), sizeof word);
    if constexpr (std::is_enum_v<T>) {
      if (word >= static_cast<std::uint64_t>(T::count)) throw shm::Corruption("a message holds an unknown kind");
    }
    value = static_cast<T>(word);
    if (static_cast<std::uint64_t>(value) != word) throw shm::Corruption("a message holds a number out of range");
  }
  void get(std::string_view& text) { text = take(read<std::uint64_t>()); }
  void get(std::string& text) { text = read<std::string_view>(); }
  template <class T>
  void get(std::vector<T>& items) {
    const auto count = read<std::uint64_t>();
    if (count > rest_.size() / sizeof count) throw shm::Corruption("a message holds a list longer than itself");
    items.resize(count);
    for (T& item : items) get(item);
  }
  template <Record T>
  void get(T& record) {
    std::apply([&](auto&... field) { (get(field), ...); }, T::fields(record));
  }

  template <class T>
  T read() {
    T value{};
    get(value);
    return value;
  }
  void finish() const {
    if (!rest_.empty()) throw shm::Corruption("a message has bytes left over");
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw shm::Corruption("a message ends early");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

template <Record T>
std::string encode(const T& record) {
  std::string bytes;
  Writer(bytes).put(record);
  return bytes;
}

template <Record T>
T decode(std::string_view bytes) {
  Reader reader(bytes);
  T record = reader.read<T>();
  reader.finish();
  return record;
}

}  // namespace spawnloader::workers::wire
