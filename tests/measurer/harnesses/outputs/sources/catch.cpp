#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/benchmark/catch_benchmark.hpp>
#include <catch2/catch_test_macros.hpp>
#else
#define CATCH_CONFIG_MAIN
#define CATCH_CONFIG_ENABLE_BENCHMARKING
#include <catch2/catch.hpp>
#define SKIP(why) return
#endif
#include <cstdio>
#include <iostream>
#include <stdexcept>

static long fib(volatile int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

TEST_CASE("Fibonacci") {
    std::cout << "said <b> & more\n";
    BENCHMARK("small") { return fib(5); };
    BENCHMARK("small") { return fib(8); };
    SECTION("a < b & \"c\"") { BENCHMARK("large") { return fib(15); }; }
}
TEST_CASE("Throws") { BENCHMARK("bad") { throw std::runtime_error("boom"); return 1; }; }
TEST_CASE("Wrong") {
    BENCHMARK("timed") { return fib(3); };
    REQUIRE(fib(3) == 7);
}
TEST_CASE("Skips") { SKIP("no gpu"); BENCHMARK("never") { return fib(3); }; }
TEST_CASE("Talks") {
    std::printf("printf <oops> & \x01\n");
    std::fflush(stdout);
    BENCHMARK("after") { return fib(4); };
}
TEST_CASE("Unit test") { CHECK(fib(2) == 1); }
