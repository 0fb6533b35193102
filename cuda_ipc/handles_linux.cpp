// Loads libcuda, and passes descriptors of device memory over a Unix socket.
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <bit>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "cuda_ipc/driver.hpp"
#include "cuda_ipc/handles.hpp"
#include "shm/handle_linux.hpp"

namespace spawnloader::cuda_ipc {
namespace {

constexpr auto handle_type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
using Key = std::uint64_t;

/// A socket message of one byte, with room for one file descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec part{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> room{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = room.data(), .msg_controllen = room.size()};
};

shm::Handle new_socket() {
  shm::Handle socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  if (!socket) shm::throw_last_error("making a socket for device memory");
  return socket;
}

void limit_waits(const shm::Handle& socket, time_t seconds) {
  const timeval limit{.tv_sec = seconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

/// Sends descriptors to this user's processes. They cannot open one through /proc, because that would give a new, empty
/// file of the driver.
class DescriptorServer {
 public:
  /// Returns this process's server. It is never destroyed, and a forked child gets a new one.
  static DescriptorServer& own() {
    static std::mutex mutex;
    static DescriptorServer* server = nullptr;
    const std::scoped_lock lock(mutex);
    if (server == nullptr || server->is_inherited()) server = new DescriptorServer;
    return *server;
  }

  bool is_inherited() const noexcept { return process_ != ::getpid(); }
  const std::string& name() const noexcept { return name_; }
  Key add(shm::Handle descriptor) {
    const std::scoped_lock lock(mutex_);
    return descriptors_.emplace(++last_, std::move(descriptor)).first->first;
  }
  void remove(Key key) {
    const std::scoped_lock lock(mutex_);
    descriptors_.erase(key);
  }

 private:
  DescriptorServer() {
    // With no name given, the kernel picks an abstract one, which leaves no file.
    sockaddr_un address{.sun_family = AF_UNIX};
    auto* const general = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (::bind(socket_.get(), general, sizeof address.sun_family) != 0 || ::listen(socket_.get(), SOMAXCONN) != 0 ||
        ::getsockname(socket_.get(), general, &size) != 0) {
      shm::throw_last_error("listening for workers that need device memory");
    }
    name_.assign(&address.sun_path[1], size - sizeof address.sun_family - 1);
    std::thread([this] { serve(); }).detach();
  }

  void serve() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (;;) {
      if (const shm::Handle peer(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC)); peer) {
        answer(peer);
      } else {
        ::usleep(100'000);  // If the process is out of descriptors, accept would fail again at once.
      }
    }
  }

  void answer(const shm::Handle& peer) {
    ucred who{};
    socklen_t size = sizeof who;
    if (::getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) != 0 || who.uid != ::geteuid()) return;
    limit_waits(peer, 5);
    Key key = 0;
    if (::recv(peer.get(), &key, sizeof key, 0) != sizeof key) return;
    const std::scoped_lock lock(mutex_);
    if (!descriptors_.contains(key)) return;
    const int descriptor = descriptors_.at(key).get();
    DescriptorMessage message;
    cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
    control->cmsg_len = CMSG_LEN(sizeof descriptor);
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), &descriptor, sizeof descriptor);
    ::sendmsg(peer.get(), &message.header, MSG_NOSIGNAL);
  }

  pid_t process_ = ::getpid();
  shm::Handle socket_ = new_socket();
  std::string name_;
  std::mutex mutex_;
  std::map<Key, shm::Handle> descriptors_;
  Key last_ = std::random_device()();
};

}  // namespace

void* driver_symbol(const char* name) {
  const char* const chosen = std::getenv("SPAWNLOADER_CUDA_DRIVER");
  void* const library = ::dlopen(chosen != nullptr && *chosen != '\0' ? chosen : "libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw Error("there is no NVIDIA driver: libcuda.so.1 could not be loaded");
  return ::dlsym(library, name);
}

void make_shareable(CUmemAllocationProp& properties) { properties.requestedHandleTypes = handle_type; }

CUdevice_attribute shareable_attribute() noexcept {
  return CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
}

struct ExportedHandle::Body {
  DescriptorServer* server = &DescriptorServer::own();
  Key key = 0;
};

ExportedHandle::ExportedHandle(CUmemGenericAllocationHandle memory) : body_(std::make_unique<Body>()) {
  int descriptor = -1;
  check(driver().cuMemExportToShareableHandle(&descriptor, memory, handle_type, 0), "cuMemExportToShareableHandle");
  body_->key = body_->server->add(shm::Handle(descriptor));
  name_ = std::to_string(body_->key) + ":" + body_->server->name();
}

ExportedHandle::~ExportedHandle() {
  if (!body_->server->is_inherited()) body_->server->remove(body_->key);
}

CUmemGenericAllocationHandle import_handle(const std::string& name) {
  const Key key = std::stoull(name);
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1, name.find(':') + 1);
  const auto size = static_cast<socklen_t>(sizeof address.sun_family + 1 + length);
  const shm::Handle socket = new_socket();
  limit_waits(socket, 60);
  DescriptorMessage message;
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0 ||
      ::send(socket.get(), &key, sizeof key, MSG_NOSIGNAL) < 0 ||
      ::recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC) < 0) {
    shm::throw_last_error("asking the trainer for device memory");
  }
  const cmsghdr* const control = CMSG_FIRSTHDR(&message.header);
  if (control == nullptr || control->cmsg_type != SCM_RIGHTS) throw Error("the device memory is no longer exported");
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(control), sizeof descriptor);
  const shm::Handle owned(descriptor);
  CUmemGenericAllocationHandle memory = 0;
  check(driver().cuMemImportFromShareableHandle(&memory, std::bit_cast<void*>(std::intptr_t{descriptor}), handle_type),
        "cuMemImportFromShareableHandle");
  return memory;
}

}  // namespace spawnloader::cuda_ipc
