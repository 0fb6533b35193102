// A host whose payloads are commands, such as "fill 20000 7" or "sleep 50 fill 100 1". It starts in a millisecond.
//
// A Begin payload is "decline", "retire", or "STAGE FAULT" to inject that fault at that stage of every task.

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "workers/host/packer.hpp"
#include "workers/host/serve.hpp"
#include "workers/os/host_setup.hpp"
#include "workers/protocol/channel.hpp"

namespace {

using namespace spawnloader;
using namespace spawnloader::workers;

void inject_fault(const std::string& fault) {
  if (fault == "exit") std::_Exit(3);
  if (fault == "abort") std::abort();
  if (fault == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
}

class Fake final : public Handler {
 public:
  Fake(std::string channel, Connection& connection, Workspace& workspace)
      : channel_(std::move(channel)), connection_(&connection), workspace_(&workspace) {}

  bool accepts(std::string_view payload) override { return payload != "decline" || !used_; }
  void begin(std::string_view payload) override {
    used_ = true;
    stage_ = fault_ = "";
    std::istringstream(std::string(payload)) >> stage_ >> fault_;
    pass("loading");
  }
  void begin_epoch(std::string_view /*payload*/) override {}
  void drop() override {
    pass("finishing");
    kept_.clear();
  }
  bool reset() override { return stage_ != "retire"; }

  Answer run(std::string_view payload) override {
    connection_->status().enter(Stage::sample);
    pass("sample");
    ++runs_;
    std::vector<Array> leaves;
    std::istringstream words{std::string(payload)};
    try {
      for (std::string word; words >> word;) {
        if (word == "exhausted") return {.outcome = Outcome::exhausted};
        if (word == "unleased") send_unleased_block(words);
        run_command(word, words, leaves);
      }
      pass("lease");
      if (stage_ == "message") send_half_a_message();
      return pack(*workspace_, Outcome::batch, std::to_string(runs_) + " " + std::string(payload), std::move(leaves));
    } catch (const OutOfSharedMemory& refusal) {
      return pack(*workspace_, Outcome::error, refusal.what(), {});
    }
  }

 private:
  void pass(std::string_view stage) const {
    if (stage == stage_) inject_fault(fault_);
  }

  void run_command(const std::string& word, std::istream& words, std::vector<Array>& leaves) {
    std::int64_t number = 0;
    if (word == "fill" && words >> number) {
      int value = 0;
      words >> value;
      leaves.push_back(allocate_leaf(*workspace_, Format::contiguous(Kind::unsigned_integer, 1, {number})));
      std::fill_n(leaves.back().data.get(), number, static_cast<std::byte>(value));
    } else if (word == "sleep" && words >> number) {
      std::this_thread::sleep_for(std::chrono::milliseconds(number));
    } else if (word == "import" && words >> number) {
      for (; number > 0; --number) {
        ++connection_->status().progress;
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    } else if (word == "note" && words >> number) {
      connection_->send(Note{std::string(static_cast<std::size_t>(number), 'n')});
    } else if (word == "keep") {
      kept_.push_back(leaves.back());
    } else if (word == "overwrite") {
      for (const Array& leaf : kept_) std::fill_n(leaf.data.get(), leaf.format.bytes(), std::byte{0xEE});
    } else if (word == "release") {
      kept_.clear();
    } else {
      inject_fault(word);
    }
  }

  void send_unleased_block(std::istream& words) const {
    Result result{.outcome = Outcome::batch, .delivered = {{.segment = 1, .offset = 0, .size = 1 << 30}}};
    words >> result.number;
    connection_->send(result);
    inject_fault("hang");
  }

  // The trainer is told to expect more bytes than ever come.
  void send_half_a_message() const {
    Channel channel = Channel::open(channel_);
    channel.queue(HostMessage(Note{std::string(std::size_t{1} << 20, 'n')}));
    channel.flush();
    inject_fault(fault_);
  }

  std::string channel_;
  Connection* connection_;
  Workspace* workspace_;
  std::string stage_;
  std::string fault_;
  std::vector<Array> kept_;
  int runs_ = 0;
  bool used_ = false;
};

}  // namespace

// spawnloader_fake_host FAULT_AT_START CHANNEL TRAINER CRASH_PIPE
int main(int argc, char** argv) try {
  if (argc != 5) return exit_cannot_serve;
  become_host(std::strtoll(argv[3], nullptr, 10), std::strtoll(argv[4], nullptr, 10));
  Connection connection(argv[2]);
  inject_fault(argv[1]);
  Workspace workspace(connection);
  Fake fake(argv[2], connection, workspace);
  serve(connection, workspace, fake);
  std::_Exit(0);
} catch (const std::exception&) {
  return exit_cannot_serve;
}
