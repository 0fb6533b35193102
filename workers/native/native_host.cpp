// Connects a native dataset to the host's main loop.
#include <cstdio>
#include <optional>

#include "workers/host/packer.hpp"
#include "workers/host/serve.hpp"
#include "workers/native/native_dataset.hpp"
#include "workers/os/host_setup.hpp"

namespace spawnloader::workers::native {
namespace {

struct IteratorClosed : std::exception {};

class Server final : public Handler {
 public:
  Server(Status& status, Workspace& workspace) noexcept : status_(&status), workspace_(&workspace) {}

  bool accepts(std::string_view /*payload*/) override { return true; }

  void begin(std::string_view payload) override {
    try {
      const auto arguments = wire::decode<OpenArguments>(payload);
      std::filesystem::current_path(from_utf8(arguments.directory));
      // The library is loaded first by itself, so that an assert() in the dataset's constructor shows no dialog either.
      const Library library(from_utf8(arguments.library));
      report_assertions_on_stderr();
      dataset_.emplace(from_utf8(arguments.library), arguments.argument, arguments.cache);
    } catch (const std::exception& error) {
      problem_ = error.what();
    }
  }

  Answer run(std::string_view payload) override {
    if (!dataset_) return answer_failure({problem_, {}});
    const auto request = wire::decode<BatchRequest>(payload);
    const auto allocate = [&](Format format) { return allocate_leaf(*workspace_, std::move(format)); };
    const auto before_sample = [&](std::size_t position) {
      if (status_->ending.load(std::memory_order_relaxed) != 0) throw IteratorClosed();
      status_->enter_sample(position);
    };
    try {
      BatchData batch = dataset_->make(request, allocate, before_sample);
      status_->enter(Stage::sending);
      return pack(*workspace_, Outcome::batch, wire::encode(batch.contents), std::move(batch.leaves));
    } catch (const Failure& failure) {
      return answer_failure(failure);
    } catch (const IteratorClosed&) {
      return {};
    }
  }

  void begin_epoch(std::string_view /*payload*/) override {}

  void drop() override {
    dataset_.reset();
    static_cast<void>(std::fflush(nullptr));
    std::error_code ignored;
    std::filesystem::current_path("/", ignored);  // Windows cannot delete a folder that a process is in.
  }

  // The host is never reused, because a library's globals cannot be reset and a new host starts in milliseconds.
  bool reset() override { return false; }

 private:
  Answer answer_failure(const Failure& failure) const {
    return pack(*workspace_, Outcome::error, wire::encode(failure), {});
  }

  Status* status_;
  Workspace* workspace_;
  std::optional<Dataset> dataset_;
  std::string problem_;
};

}  // namespace

void serve(const std::string& channel) {
  Connection connection(channel);
  Workspace workspace(connection);
  Server server(connection.status(), workspace);
  workers::serve(connection, workspace, server);
}

}  // namespace spawnloader::workers::native
