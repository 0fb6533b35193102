// A library that never finishes unloading, like one that waits for a lock whose thread has been killed.
#include <chrono>
#include <thread>

namespace {

struct Stuck {
  ~Stuck() { std::this_thread::sleep_for(std::chrono::hours(1)); }
};

const Stuck stuck;

}  // namespace
