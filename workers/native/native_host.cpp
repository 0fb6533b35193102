#include <cstdio>
#include <optional>

#include "workers/host/packer.hpp"
#include "workers/host/serve.hpp"
#include "workers/native/native_dataset.hpp"

namespace spawnloader::workers::native {
namespace {

struct Dismissed : std::exception {};

class Server final : public Handler {
 public:
  Server(Status& status, Workspace& workspace) noexcept : status_(&status), workspace_(&workspace) {}

  bool accepts(std::string_view /*payload*/) override { return true; }

  void begin(std::string_view payload) override {
    try {
      const auto source = wire::decode<Source>(payload);
      std::filesystem::current_path(from_utf8(source.directory));
      dataset_.emplace(from_utf8(source.library), source.argument);
    } catch (const std::exception& error) {
      problem_ = error.what();
    }
  }

  Answer run(std::string_view payload) override {
    if (!dataset_) return refuse({problem_, {}});
    const auto request = wire::decode<Request>(payload);
    const auto allocate = [&](Format format) { return allocate_leaf(*workspace_, std::move(format)); };
    const auto reach = [&](std::size_t position) {
      if (status_->ending.load(std::memory_order_relaxed) != 0) throw Dismissed();
      status_->enter_sample(position);
    };
    try {
      Made made = dataset_->make(request, allocate, reach);
      status_->enter(Stage::sending);
      return pack(*workspace_, Outcome::batch, wire::encode(made.contents), std::move(made.leaves));
    } catch (const Failure& failure) {
      return refuse(failure);
    } catch (const Dismissed&) {
      return {};
    }
  }

  void restart(std::string_view /*payload*/) override {}

  void drop() override {
    dataset_.reset();
    static_cast<void>(std::fflush(nullptr));
    std::error_code ignored;
    std::filesystem::current_path("/", ignored);  // Windows cannot delete a folder that a process is in.
  }

  // A library's own globals cannot be reset, and a new host starts in a moment.
  bool reset() override { return false; }

 private:
  Answer refuse(const Failure& failure) const { return pack(*workspace_, Outcome::error, wire::encode(failure), {}); }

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
