package demo;

import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.*;

@State(Scope.Benchmark)
public class Sums {
    @State(Scope.Thread)
    public static class Sized {
        @Param({"10", "1000"}) public int size;
        @Param({"a, \"b\""}) public String kind;
    }

    @State(Scope.Thread)
    @AuxCounters(AuxCounters.Type.EVENTS)
    public static class Counters { public long hits; }

    @Benchmark @BenchmarkMode(Mode.AverageTime) @OutputTimeUnit(TimeUnit.MICROSECONDS)
    public int[] sized(Sized state) { return new int[state.size]; }

    @Benchmark @BenchmarkMode(Mode.All) @OutputTimeUnit(TimeUnit.MILLISECONDS)
    public double modes() { return Math.random(); }

    @Benchmark
    public void counted(Counters counters) { counters.hits++; }

    @Benchmark @Group("pair") public double reader() { return Math.random(); }
    @Benchmark @Group("pair") public double writer() { return Math.random(); }

    @Benchmark
    public void bad(Sized state) { if (state.size > 10) throw new IllegalStateException("boom"); }
}
