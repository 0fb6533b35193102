// Measures the allocator, the ring, and a batch's round trip through a host. This program also serves as the host.

#include <benchmark/benchmark.h>

#include <cstring>
#include <random>

#include "shm/ring.hpp"
#include "workers/host/packer.hpp"
#include "workers/host/serve.hpp"
#include "workers/memory/unpack.hpp"
#include "workers/os/host_setup.hpp"
#include "workers/os/library.hpp"
#include "workers/os/system.hpp"
#include "workers/scheduling/worker_group.hpp"

namespace {

using namespace spawnloader;
using namespace spawnloader::workers;

void allocate_and_free(benchmark::State& state) {
  shm::Pool pool;
  std::minstd_rand random(1);
  std::vector<shm::Extent> live(static_cast<std::size_t>(state.range(0)));
  for (auto& extent : live) extent = pool.allocate(1 + random() % 100'000);
  for ([[maybe_unused]] auto step : state) {
    shm::Extent& extent = live[random() % live.size()];
    pool.free(extent);
    extent = pool.allocate(1 + random() % 100'000);
  }
}
BENCHMARK(allocate_and_free)->ArgName("live")->Arg(16)->Arg(10'000);

// For comparison, this is the cost of a batch that gets a segment of its own, as it does in torch.
void create_and_fill_segment(benchmark::State& state) {
  for ([[maybe_unused]] auto step : state) {
    const auto segment = shm::Segment::create(static_cast<std::size_t>(state.range(0)));
    std::memset(segment.bytes().data(), 1, segment.size());
  }
}
BENCHMARK(create_and_fill_segment)->ArgName("bytes")->Arg(4096)->Arg(32 << 20);

void ring_write_and_read(benchmark::State& state) {
  shm::RingState ring{};
  std::vector<std::byte> buffer(256 << 10);
  const std::vector<std::byte> message(static_cast<std::size_t>(state.range(0)));
  shm::RingWriter writer(ring, buffer);
  shm::RingReader reader(ring, buffer);
  std::string received;
  for ([[maybe_unused]] auto step : state) {
    writer.write(message);
    received.clear();
    benchmark::DoNotOptimize(reader.read(received));
  }
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(ring_write_and_read)->ArgName("bytes")->Arg(64)->Arg(8192);

// Measures all the work that stats() adds to a batch, in the worker and in the trainer.
void keep_statistics(benchmark::State& state) {
  Status status{};
  WorkerCounters counters(1);
  const std::string task(256, 'x');
  for ([[maybe_unused]] auto step : state) {
    status.enter(Stage::waiting);
    for (std::int64_t sample = 0; sample < state.range(0); ++sample)
      status.enter_sample(static_cast<std::uint64_t>(sample));
    for (const Stage stage : {Stage::collating, Stage::sending, Stage::sending}) status.enter(stage);
    counters.add(0, status.take_timings(), task);
    counters.delivered();
  }
}
BENCHMARK(keep_statistics)->ArgName("samples")->Arg(32);

void round_trip(benchmark::State& state) {
  const LaunchSpec launch{.commands = {{.program = to_utf8(own_program()), .arguments = {"host"}}}};
  HostPool pool;
  const auto in_flight = static_cast<std::size_t>(state.range(1));
  WorkerGroup group(
      pool, {.requirements = {std::make_shared<LaunchSpec>(launch)}, .schedule = {.workers = 1, .prefetch = in_flight}},
      {""});
  const std::string task = std::to_string(state.range(0));
  group.activity(0, shm::never);
  for (std::size_t count = 0; count < in_flight; ++count) group.submit(task);
  const auto trip = [&] {
    auto delivery = std::get<Delivery>(group.next());
    group.submit(task);
    benchmark::DoNotOptimize(unpack(delivery.payload, std::move(delivery.blocks)));
  };
  for (int warming = 0; warming < 20; ++warming) trip();
  for ([[maybe_unused]] auto step : state) trip();
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(round_trip)->ArgNames({"bytes", "in_flight"})->ArgsProduct({{0, 4096, 32 << 20}, {1, 4}})->UseRealTime();

class Filler final : public Handler {
 public:
  explicit Filler(Workspace& workspace) : workspace_(&workspace) {}
  bool accepts(std::string_view /*payload*/) override { return true; }
  void begin(std::string_view /*payload*/) override {}
  void begin_epoch(std::string_view /*payload*/) override {}
  void drop() override {}
  bool reset() override { return true; }
  Answer run(std::string_view payload) override {
    std::vector<Array> leaves;
    leaves.push_back(
        allocate_leaf(*workspace_, Format::contiguous(Kind::unsigned_integer, 1, {std::stoll(std::string(payload))})));
    std::memset(leaves[0].data.get(), 1, leaves[0].format.bytes());
    return pack(*workspace_, Outcome::batch, {}, std::move(leaves));
  }

 private:
  Workspace* workspace_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 5 && std::string_view(argv[1]) == "host") {
    become_host(std::stoll(argv[3]), std::stoll(argv[4]));
    Connection connection(argv[2]);
    Workspace workspace(connection);
    Filler filler(workspace);
    serve(connection, workspace, filler);
    return 0;
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const std::exception&) {
  return 1;
}
