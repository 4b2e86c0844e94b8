#include <benchmark/benchmark.h>

#include <vector>

static void Histogram(benchmark::State& state) {
  std::vector<unsigned char> text(state.range(0));
  for (size_t i = 0; i < text.size(); i++) text[i] = i * 37;
  std::vector<int> counts(256);
  for (auto _ : state) {
    for (size_t i = 0; i < text.size(); i++) counts[text[i]]++;
    benchmark::DoNotOptimize(counts);
  }
  state.SetBytesProcessed(state.iterations() * text.size());
}
BENCHMARK(Histogram)->Arg(1024)->Arg(65536);

static void Transpose(benchmark::State& state) {
  const size_t n = state.range(0);
  std::vector<std::vector<int>> from(n, std::vector<int>(n, 1)), to = from;
  for (auto _ : state) {
    for (size_t row = 0; row < n; row++)
      for (size_t column = 0; column < n; column++) to[column][row] = from[row][column];
    benchmark::DoNotOptimize(to);
  }
}
BENCHMARK(Transpose)->Arg(32)->Unit(benchmark::kMicrosecond);

BENCHMARK_MAIN();
