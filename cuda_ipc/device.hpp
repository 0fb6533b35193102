#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

// The driver's own types, so that users of this header need no cuda.h.
struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

namespace spawnloader::cuda_ipc {

/// Of device or host memory. The driver tells which by itself.
using Address = std::uint64_t;
/// A CUstream or cudaStream_t. Null is the default stream.
using StreamHandle = CUstream_st*;

/// The driver is missing or has refused. The text says why.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Driver;

struct DriverInfo {
  int version;  ///< 12040 is CUDA 12.4.
  int devices;
};

/// Loads the driver, and creates no context. Throws Error, like everything here but destructors.
DriverInfo describe_driver();

/// A device's primary context, which torch uses too. Any thread may use it, and keeps its own current context.
class Device {
 public:
  /// Makes the context current while it lives.
  class Current;

  explicit Device(int ordinal);
  Device(Device&&) = delete;
  ~Device();

  int ordinal() const noexcept { return ordinal_; }
  /// Queues a copy. Both ends must stay until the stream has done it.
  void copy(Address target, Address source, std::size_t size, StreamHandle stream) const;
  void synchronize(StreamHandle stream) const;

 private:
  const Driver* driver_;
  int ordinal_;
  int handle_ = 0;
  CUctx_st* context_ = nullptr;
};

using SharedDevice = std::shared_ptr<const Device>;

/// A point in a stream.
class Event {
 public:
  /// After everything that has been queued so far.
  Event(SharedDevice device, StreamHandle stream);
  Event(Event&&) = delete;
  ~Event();

  bool has_passed() const;
  void wait() const;
  /// What is queued on the stream from now on runs after this point.
  void precede(StreamHandle stream) const;

 private:
  SharedDevice device_;
  CUevent_st* event_ = nullptr;
};

/// A stream that does not wait for the default one.
class Stream {
 public:
  explicit Stream(SharedDevice device);
  Stream(Stream&&) = delete;
  ~Stream();

  StreamHandle handle() const noexcept { return stream_; }

 private:
  SharedDevice device_;
  StreamHandle stream_ = nullptr;
};

/// An ordinary allocation.
class DeviceMemory {
 public:
  DeviceMemory(SharedDevice device, std::size_t size);
  DeviceMemory(DeviceMemory&&) = delete;
  ~DeviceMemory();

  Address address() const noexcept { return address_; }
  std::size_t size() const noexcept { return size_; }

 private:
  SharedDevice device_;
  std::size_t size_;
  Address address_ = 0;
};

}  // namespace spawnloader::cuda_ipc
