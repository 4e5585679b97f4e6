//! Every op's benchmark cases under criterion: `cargo bench`, or `cargo bench -- attention`.
//! It runs on the fastest device, and times what `xinhuo bench` calls "both".

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use xinhuo::ops::shape::Shape;
use xinhuo::workbench::workload::{Phase, Workload};
use xinhuo::{Device, ops};

fn main() -> xinhuo::Result<()> {
    let device = Device::auto()?;
    let quick = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500));
    let mut criterion = quick.measurement_time(Duration::from_secs(2)).configure_from_args();
    for op in ops::ALL {
        let mut group = criterion.benchmark_group(op.name);
        group.sampling_mode(SamplingMode::Flat);
        for &name in op.benchmarks {
            let shape = Shape::parse(op.dimensions, name)?;
            // Made on first use, so that a case which the filter leaves out costs nothing.
            let mut workload = None;
            group.bench_function(name, |bencher| {
                let workload = workload.get_or_insert_with(|| Workload::op(&device, op, &shape).expect(name));
                let mut run = || workload.time(Phase::Whole).expect(name);
                bencher.iter_custom(|runs| device.install(|| (0..runs).map(|_| run()).sum()));
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
