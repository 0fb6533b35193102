// Implements Loader, and uploads one batch ahead when it has a CUDA device.
#include "spawnloader/loader.hpp"

#include <exception>
#include <utility>

#include "batch_source.hpp"
#include "upload.hpp"

namespace spawnloader {
namespace {

auto with_cuda(const auto& work) {
  try {
    return work();
  } catch (const cuda_ipc::Error& error) {
    throw CudaError(error.what());
  }
}

}  // namespace

struct Loader::Body {
  Body(const std::filesystem::path& library, Options options, const char* installed_host)
      : source(library, std::move(options), installed_host) {
    if (const auto device = source.options().cuda_device)
      with_cuda([&] { upload.emplace(*device, source.options().cuda_stream); });
  }

  void start_upload(bool may_wait) {
    auto batch = source.next(may_wait);
    if (batch) with_cuda([&] { ahead.emplace(upload->start(std::move(*batch), source.pool())); });
  }

  std::optional<Batch> next_on_device() {
    if (failure_ahead) std::rethrow_exception(std::exchange(failure_ahead, nullptr));
    if (!ahead) start_upload(true);
    if (!ahead) return std::nullopt;
    Upload::Transfer transfer = std::move(*ahead);
    ahead.reset();
    try {
      start_upload(false);
    } catch (const Error&) {
      failure_ahead = std::current_exception();
    }
    return with_cuda([&] { return transfer.finish(); });
  }

  BatchSource source;
  std::optional<Upload> upload;
  std::optional<Upload::Transfer> ahead;  // The next batch, which uploads while the program uses the current one.
  std::exception_ptr failure_ahead;
  std::uint64_t epoch = 0;
  bool started = false;
};

Loader::Loader(const std::filesystem::path& library, Options options, const char* installed_host)
    : body_(std::make_unique<Body>(library, std::move(options), installed_host)) {}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

std::int64_t Loader::dataset_size() const noexcept { return body_->source.dataset_size(); }

std::size_t Loader::size() const { return Epoch(body_->source.options(), dataset_size(), epoch()).size(); }

std::uint64_t Loader::epoch() const noexcept { return body_->epoch; }

void Loader::set_epoch(std::uint64_t epoch) noexcept { body_->epoch = epoch; }

void Loader::start() {
  body_->ahead.reset();
  body_->failure_ahead = nullptr;
  body_->source.start(body_->epoch);
  ++body_->epoch;
  body_->started = true;
}

std::optional<Batch> Loader::next() {
  if (!body_->started) start();
  return body_->upload ? body_->next_on_device() : body_->source.next(true);
}

}  // namespace spawnloader
