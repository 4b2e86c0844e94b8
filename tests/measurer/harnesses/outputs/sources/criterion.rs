use criterion::{black_box, criterion_group, criterion_main, BenchmarkId, Criterion, Throughput};

fn all(c: &mut Criterion) {
    c.bench_function("sum", |b| b.iter(|| black_box(0..10u64).sum::<u64>()));
    let mut group = c.benchmark_group("a group with a long name");
    group.throughput(Throughput::Bytes(1000));
    group.bench_function(BenchmarkId::new("fill", 1000), |b| b.iter(|| vec![1u16; 1000]));
    group.finish();
}

criterion_group!(benches, all);
criterion_main!(benches);
