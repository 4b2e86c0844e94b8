import pyperf

runner = pyperf.Runner()
runner.timeit("sort 10", "sorted(range(10))")
runner.bench_func("sum", sum, range(100), inner_loops=10)
