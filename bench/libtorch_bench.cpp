// Measures libtorch's threaded DataLoader on the large batch. Its samples are views, so that it also makes only one
// copy.
#include <benchmark/benchmark.h>
#include <torch/data.h>
#include <torch/utils.h>

#include "shape.hpp"

namespace {

struct Views : torch::data::Dataset<Views, torch::data::TensorExample> {
  torch::data::TensorExample get(std::size_t index) override { return {samples[static_cast<std::int64_t>(index % 7)]}; }
  std::optional<std::size_t> size() const override { return 1 << 20; }

  torch::Tensor samples = torch::ones({7, shape::floats});
};

void large_batch_libtorch(benchmark::State& state) {
  torch::set_num_threads(1);
  const auto loader = torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(
      Views().map(torch::data::transforms::Stack<torch::data::TensorExample>()),
      torch::data::DataLoaderOptions(shape::batch_size).workers(shape::workers));
  auto batch = loader->begin();
  for (int warming = 0; warming < shape::warming_batches; ++warming) ++batch;
  for ([[maybe_unused]] auto step : state) ++batch;
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(large_batch_libtorch)->UseRealTime()->Unit(benchmark::kMillisecond);

}  // namespace
