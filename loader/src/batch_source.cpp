// Submits an epoch's tasks, and turns the workers' events into batches or exceptions.
#include "batch_source.hpp"

#include "host_program.hpp"
#include "workers/memory/unpack.hpp"
#include "workers/os/system.hpp"

namespace spawnloader {
namespace {

using namespace workers;

// Workers get this long to run their datasets' destructors before they are killed.
constexpr auto closing_time = std::chrono::milliseconds(200);

Options checked(Options options) {
  if (options.batch_size == 0) throw std::invalid_argument("batch_size must be positive");
  if (options.prefetch == 0) throw std::invalid_argument("prefetch must be positive");
  if (options.rank >= options.world_size) throw std::invalid_argument("rank must be less than world_size");
  if (options.shuffle && options.sampler) throw std::invalid_argument("shuffle and sampler exclude each other");
  if (options.timeout.count() < 0) throw std::invalid_argument("timeout must not be negative");
  options.timeout = std::min<std::chrono::milliseconds>(options.timeout, std::chrono::years(10));
  return options;
}

[[noreturn]] void throw_error(const native::Failure& failure, const std::vector<std::int64_t>& indices) {
  if (failure.index.empty()) throw LoadError(failure.message, indices);
  DatasetError error(failure.message, indices);
  error.index = failure.index[0];
  throw DatasetError(std::move(error));
}

std::vector<std::int64_t> indices_of(const Activity& activity) {
  return activity.has_batch() ? wire::decode<native::BatchRequest>(*activity.task).indices
                              : std::vector<std::int64_t>();
}

std::vector<std::string> index_texts(const Activity& activity) {
  std::vector<std::string> texts;
  for (const std::int64_t index : indices_of(activity)) texts.push_back(std::to_string(index));
  return texts;
}

[[noreturn]] void throw_error(const Activity& last) {
  WorkerDied error(last.describe_death(index_texts(last)), indices_of(last));
  error.worker_id = last.worker;
  error.pid = last.pid;
  error.exit_code = last.exit.value_or(Exit()).code;
  throw WorkerDied(std::move(error));
}

Batch assemble(native::BatchData made, std::vector<std::int64_t> indices) {
  std::vector<Batch::Field> fields;
  auto leaf = made.leaves.begin();
  for (native::Field& field : made.contents.list) {
    auto& views = fields.emplace_back(Batch::Field{std::move(field.name), field.ragged, {}}).views;
    for (std::size_t count = field.ragged ? made.contents.samples : 1; count > 0; --count, ++leaf) {
      const DataType type{static_cast<std::uint32_t>(leaf->format.kind),
                          static_cast<std::uint32_t>(leaf->format.item_size * 8)};
      views.emplace_back(std::move(leaf->data), type, std::move(leaf->format.shape));
    }
  }
  return {std::move(indices), std::move(fields)};
}

}  // namespace

BatchSource::BatchSource(const std::filesystem::path& library, Options options, const char* installed_host)
    : options_(checked(std::move(options))),
      cache_(options_),
      open_arguments_{to_utf8(find_library(library)), options_.argument, to_utf8(std::filesystem::current_path()),
                      cache_.location()} {
  if (options_.workers == 0) {
    try {
      dataset_size_ = dataset_.emplace(from_utf8(open_arguments_.library), options_.argument, cache_.location()).size();
    } catch (const std::runtime_error& error) {
      throw LoadError(error.what());
    }
    return;
  }
  // A worker is asked for the dataset's size, so that no code of the library runs in this process.
  host_ = find_host(options_.host, installed_host);
  start_workers();
  group_->submit(wire::encode(native::BatchRequest{}));
  dataset_size_ = open(receive(true).value(), {}).contents.dataset_size;
}

BatchSource::~BatchSource() { pool_.close(shm::Clock::now() + closing_time); }

void BatchSource::start_workers() {
  const Command command{.program = to_utf8(host_), .arguments = {"native"}, .environment = own_environment()};
  WorkerGroup::Options group{
      .requirements = {.launch = std::make_shared<LaunchSpec>(LaunchSpec{.commands = {command}}), .reuse = false},
      .schedule = {.workers = options_.workers, .prefetch = options_.prefetch, .any_worker = true},
      .max_shared_bytes = options_.max_shared_bytes};
  group_.emplace(pool_, std::move(group), std::vector(options_.workers, wire::encode(open_arguments_)));
}

void BatchSource::start(std::uint64_t epoch) {
  epoch_ = Epoch(options_, dataset_size_, epoch);
  cache_.begin_epoch();
  if (dataset_) return;
  in_flight_.clear();
  if (group_->wait_until_stopped({})) {
    start_workers();
  } else {
    group_->begin_epoch({});
  }
  prefetch();
}

bool BatchSource::submit() {
  auto request = epoch_.next();
  if (!request) return false;
  group_->submit(wire::encode(*request));
  in_flight_.push_back(std::move(request->indices));
  return true;
}

void BatchSource::prefetch() {
  while (group_->has_room() && submit()) {
  }
}

std::optional<Delivery> BatchSource::receive(bool may_wait) {
  shm::Clock::time_point deadline;
  if (may_wait) deadline = options_.timeout.count() == 0 ? shm::never : shm::Clock::now() + options_.timeout;
  for (;;) {
    Event event = group_->next(deadline);
    if (auto* delivery = std::get_if<Delivery>(&event)) return std::move(*delivery);
    if (const auto* death = std::get_if<Death>(&event)) {
      in_flight_.clear();
      throw_error(death->activity);
    }
    if (std::holds_alternative<NeedsTask>(event)) submit();
    if (!may_wait) return std::nullopt;
    if (shm::Clock::now() < deadline) continue;
    std::string text = "no batch within " + std::to_string(options_.timeout.count()) + " ms";
    for (std::size_t worker = 0; worker < options_.workers; ++worker) {
      const Activity activity = group_->activity(worker);
      text += "; " + activity.describe(index_texts(activity));
    }
    throw Timeout(text, in_flight_.empty() ? std::vector<std::int64_t>() : in_flight_.front());
  }
}

native::BatchData BatchSource::open(Delivery delivery, const std::vector<std::int64_t>& indices) const {
  try {
    Unpacked unpacked = unpack(delivery.payload, std::move(delivery.blocks));
    if (delivery.outcome != Outcome::batch) throw_error(wire::decode<native::Failure>(unpacked.structure), indices);
    native::BatchData made{wire::decode<native::Contents>(unpacked.structure), std::move(unpacked.leaves)};
    made.contents.check(made.leaves);
    if (made.contents.samples != indices.size()) throw shm::Corruption("it has the wrong size");
    if (!indices.empty() && made.contents.dataset_size != dataset_size_) {
      throw LoadError("the workers' datasets have different sizes: " + std::to_string(dataset_size_) + " and " +
                          std::to_string(made.contents.dataset_size),
                      indices);
    }
    return made;
  } catch (const shm::Corruption& error) {
    throw Error(std::string("a worker sent a damaged batch: ") + error.what(), indices);
  }
}

std::optional<Batch> BatchSource::next(bool may_wait) {
  const auto asked = shm::Clock::now();
  std::optional<Batch> batch = make_or_receive(may_wait);
  if (batch || may_wait) cache_.after_batch(asked, !batch);
  return batch;
}

std::optional<Batch> BatchSource::make_or_receive(bool may_wait) {
  if (dataset_) {
    auto request = may_wait ? epoch_.next() : std::nullopt;
    if (!request) return std::nullopt;
    try {
      return assemble(dataset_->make(*request), request->indices);
    } catch (const native::Failure& failure) {
      throw_error(failure, request->indices);
    }
  }
  auto delivery = in_flight_.empty() ? std::nullopt : receive(may_wait);
  if (!delivery) return std::nullopt;
  auto indices = std::move(in_flight_.front());
  in_flight_.pop_front();
  prefetch();
  native::BatchData made = open(std::move(*delivery), indices);
  return assemble(std::move(made), std::move(indices));
}

}  // namespace spawnloader
