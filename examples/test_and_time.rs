//! Property-tests attention with proptest and approx, and then times it, through the public API alone.
//!
//! `cargo run --release --example test_and_time`

use std::error::Error;
use std::time::Duration;

use approx::abs_diff_eq;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use xinhuo::ops::case::{Input, Op};
use xinhuo::ops::shape::Shape;
use xinhuo::ops::{Attention, attention};
use xinhuo::random::Key;
use xinhuo::workbench::bench::Bench;
use xinhuo::workbench::check::allowed_error;
use xinhuo::{Device, DeviceOptions, Precision, Sequences, Tape, Tensor};

const HEAD_SIZE: usize = 32;

/// The output and the gradient agree with the reference, within the error rule that `xinhuo check` uses.
fn matches_the_reference(device: &Device, lengths: Vec<usize>, heads: usize, seed: u64) -> Result<(), TestCaseError> {
    let (sequences, mut random) = (Sequences::from_lengths(lengths)?, Key::new(seed).stream());
    let settings = Attention::new(&sequences, heads);
    let qkv = Input::normal("qkv", sequences.tokens(), 3 * heads * HEAD_SIZE, &mut random)?;
    let upstream = Input::normal("gradient", sequences.tokens(), heads * HEAD_SIZE, &mut random)?;

    let (mut tape, input) = (Tape::recording(), qkv.to_tensor(device)?);
    let output = attention(&mut tape, &input, settings.clone())?;
    tape.backward_from([(&output, upstream.to_tensor(device)?)])?;
    let gradient: Tensor = input.gradient().and_then(|gradient| gradient.take()).expect("the input is tracked");

    // The truth is the reference in f64. The same code in f32, rounding as the device does, says how far off is fair.
    let [wide_qkv, wide_upstream] = [&qkv, &upstream].map(|input| input.values.map(|_, _, value| f64::from(value)));
    let (exact, rounded) = (Precision::F32, device.precision());
    let forward = (
        attention::reference::forward(&wide_qkv, &settings, exact),
        attention::reference::forward(&qkv.values, &settings, rounded),
    );
    let backward = (
        attention::reference::backward(&wide_qkv, &settings, &wide_upstream, exact),
        attention::reference::backward(&qkv.values, &settings, &upstream.values, rounded),
    );
    for (name, got, (truth, yardstick)) in [("output", output, forward), ("gradient", gradient, backward)] {
        let epsilon = allowed_error(&truth, &yardstick, rounded);
        for (&got, &expected) in got.values()?.iter().zip(&truth.values) {
            prop_assert!(abs_diff_eq!(f64::from(got), expected, epsilon = epsilon), "{name}: {got}, not {expected}");
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    // New tensors start as NaN, so an element that a kernel leaves out cannot pass.
    let device = Device::open(&DeviceOptions { poison: true, ..Default::default() })?;
    let batches = (prop::collection::vec(1..70_usize, 1..5), 1..4_usize, any::<u64>().no_shrink());
    let config = Config { cases: 64, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    TestRunner::new(config)
        .run(&batches, |(lengths, heads, seed)| matches_the_reference(&device, lengths, heads, seed))?;
    println!("attention matches its reference on 64 random batches, on {device}");

    let (op, mut bench) = (Op::named("attention")?, Bench::open(&DeviceOptions::default())?);
    let workload = bench.op(op, &Shape::parse(op.dimensions, "batch=32,length=53,ragged=true")?)?;
    for case in bench.measure(&mut [workload], Duration::from_millis(500))? {
        let (ms, share) = (case.whole.ms, 100.0 * case.whole.roofline);
        println!("{}: {ms:.2} ms forward and backward, {share:.0}% of the roofline", case.shape);
    }
    Ok(())
}
