//! Every op against its reference, on every instruction set and precision that the machine has.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use xinhuo::device::InstructionSet;
use xinhuo::ops::case::{Op, Trial};
use xinhuo::ops::shape::Shape;
use xinhuo::{Device, DeviceKind, DeviceOptions, Precision, Tape, ops};

fn cpu(instruction_set: Option<InstructionSet>, precision: Precision, threads: usize) -> Device {
    let (precision, threads) = (Some(precision), Some(threads));
    let (kind, kernels) = (DeviceKind::Cpu, None);
    Device::open(&DeviceOptions { kind, precision, threads, instruction_set, poison: true, kernels }).unwrap()
}

fn precisions(op: &Op) -> &'static [Precision] {
    // bf16 is also a way to store tensors, which concerns ops without products too.
    match (op.name, op.multiplies) {
        ("linear", _) => &Precision::ALL,
        (_, true) => &[Precision::F32, Precision::Bf16, Precision::Int16, Precision::Mixed],
        (_, false) => &[Precision::Bf16],
    }
}

/// Runs `test` on seeded random cases of `op`. A failure shrinks towards each dimension's first choice.
/// `XINHUO_TEST_ROUNDS` multiplies their number.
pub fn for_random_cases(op: &Op, cases: u32, test: impl Fn(&Shape, u64) -> Option<String>) {
    let choices: Vec<_> = op.dimensions.iter().map(|dimension| prop::sample::select(dimension.choices())).collect();
    let shapes = choices.prop_map(|values| {
        let mut values = values.into_iter();
        Shape::from_fn(op.dimensions, |_| values.next().unwrap())
    });
    let cases = cases * std::env::var("XINHUO_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let config = Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(shapes, (0..1_000_000_u64).no_shrink()), |(shape, seed)| {
        test(&shape, seed).map_or(Ok(()), |cause| Err(TestCaseError::fail(format!("{shape}, seed {seed}: {cause}"))))
    });
    if let Err(proptest::test_runner::TestError::Fail(cause, _) | proptest::test_runner::TestError::Abort(cause)) =
        outcome
    {
        panic!("{}: {cause}", op.name);
    }
}

/// Every op, or the one that `XINHUO_TEST_OP` names.
pub fn chosen_ops() -> impl Iterator<Item = &'static Op> {
    ops::ALL.iter().filter(|op| std::env::var("XINHUO_TEST_OP").map_or(true, |name| name == op.name))
}

/// The bits of every output and gradient of a trial.
pub fn result_bits(trial: &Trial, device: &Device) -> Vec<u32> {
    let (mut tape, inputs) = (Tape::recording(), trial.tensors(device).unwrap());
    let mut results = trial.run(&mut tape, &inputs).unwrap();
    let tracked = results.iter().filter(|output| output.gradient().is_some());
    tape.backward_from(tracked.map(|output| (output, output.detached()))).unwrap();
    results.extend(inputs.iter().filter_map(|input| input.gradient()?.take()));
    results.iter().flat_map(|result| result.values().unwrap().to_vec()).map(f32::to_bits).collect()
}

#[test]
fn references_match_finite_differences() {
    for op in chosen_ops() {
        for_random_cases(op, 24, |shape, seed| op.trial(shape, seed).unwrap().check_reference().map(|m| m.to_string()));
    }
}

#[test]
fn cpu_kernels_match_the_references() {
    for op in chosen_ops() {
        let sets = InstructionSet::available().into_iter();
        let devices: Vec<_> = sets.flat_map(|set| precisions(op).iter().map(move |&p| cpu(Some(set), p, 2))).collect();
        for_random_cases(op, 64, |shape, seed| {
            let trial = op.trial(shape, seed).unwrap();
            devices.iter().find_map(|device| Some(format!("on {device}, {}", trial.check(device).unwrap()?)))
        });
    }
}

#[test]
fn bytes_do_not_depend_on_the_thread_count() {
    for op in chosen_ops() {
        for &precision in precisions(op) {
            let devices = [1, 3, 16].map(|threads| cpu(None, precision, threads));
            for_random_cases(op, 24, |shape, seed| {
                let trial = op.trial(shape, seed).unwrap();
                let [one, few, many] = devices.each_ref().map(|device| result_bits(&trial, device));
                (one != few || one != many).then(|| format!("results differ in {precision}"))
            });
        }
    }
}
