// Measures spawnloader::Loader, and the speed of copying memory that limits it.
#include <benchmark/benchmark.h>

#include <algorithm>

#include "shape.hpp"
#include "spawnloader/loader.hpp"

namespace {

using spawnloader::Loader;

void first_batch_of_eight_workers(benchmark::State& state) {
  std::optional<Loader> loader;
  for ([[maybe_unused]] auto step : state) {
    benchmark::DoNotOptimize(
        loader.emplace("copies", spawnloader::Options{.argument = "32", .batch_size = 32, .workers = 8}).next());
    state.PauseTiming();
    loader.reset();
    state.ResumeTiming();
  }
}
BENCHMARK(first_batch_of_eight_workers)->UseRealTime()->Unit(benchmark::kMillisecond)->Iterations(10);

void drain(benchmark::State& state, Loader& loader) {
  for (int warming = 0; warming < shape::warming_batches; ++warming) loader.next();
  for ([[maybe_unused]] auto step : state) {
    while (!loader.next()) loader.start();
  }
}

void empty_batch(benchmark::State& state) {
  Loader loader("copies", {.argument = "0", .workers = 1, .prefetch = static_cast<std::size_t>(state.range(0))});
  drain(state, loader);
}
BENCHMARK(empty_batch)->ArgName("prefetch")->Arg(1)->Arg(2)->UseRealTime()->Unit(benchmark::kMicrosecond);

void large_batch(benchmark::State& state) {
  Loader loader(
      "copies",
      {.argument = std::to_string(shape::floats), .batch_size = shape::batch_size, .workers = shape::workers});
  drain(state, loader);
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(large_batch)->UseRealTime()->Unit(benchmark::kMillisecond);

// Each thread copies as a worker does, into as much warm memory as a worker has in flight.
void large_batch_limit(benchmark::State& state) {
  const std::vector<float> samples(7 * shape::floats, 1.0F);
  std::vector<float> batches(2 * shape::batch_size * shape::floats);
  std::size_t row = 0;
  for ([[maybe_unused]] auto step : state) {
    for (std::size_t count = 0; count < shape::batch_size; ++count, ++row) {
      std::copy_n(&samples[row % 7 * shape::floats], shape::floats,
                  &batches[row % (2 * shape::batch_size) * shape::floats]);
    }
    benchmark::ClobberMemory();
  }
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(large_batch_limit)->Threads(shape::workers)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
