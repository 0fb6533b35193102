// Wraps the CUDA driver's devices, streams, events and allocations in owning types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

// These are the driver's own types, declared here so that users of this header need no cuda.h.
struct CUctx_st;
struct CUevent_st;
struct CUstream_st;

namespace spawnloader::cuda_ipc {

/// An address in device or CPU memory. The driver can tell which it is.
using Address = std::uint64_t;
/// A CUstream or cudaStream_t. Null is the default stream.
using StreamHandle = CUstream_st*;

/// Thrown when the driver is missing or a call fails. The message says why.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown when the device has too little free memory, which may change.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

struct Driver;

struct DriverInfo {
  int version;  ///< For example, 12040 is CUDA 12.4.
  int devices;
};

/// Loads the driver without creating a context. Like every function here except the destructors, it throws Error.
DriverInfo describe_driver();

/// A device's primary context, which torch uses too. Any thread may use it, and the thread's current context is
/// restored after each call.
class Device {
 public:
  /// Makes the context current for its own lifetime.
  class Current;

  explicit Device(int ordinal);
  Device(Device&&) = delete;
  ~Device();

  int ordinal() const noexcept { return ordinal_; }
  /// Queues a copy. The source and the target must stay valid until the stream has run it.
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
  /// Records the point after everything that has been queued on the stream so far.
  Event(SharedDevice device, StreamHandle stream);
  Event(Event&&) = delete;
  ~Event();

  bool has_passed() const;
  void wait() const;
  /// Makes whatever is queued on `stream` from now on wait for this point.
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

/// Device memory that is private to this process. Its destructor waits for all work on the device.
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
