//! Looks for a case that an op gets wrong, and shrinks it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use crate::error::ensure;
use crate::ops::case::{Op, Trial};
use crate::ops::limits::require_checkable;
use crate::ops::shape::Shape;
use crate::random::Key;
use crate::{Device, DeviceOptions, Error, Precision, Result, Tape};

/// The device as asked for, and unless a precision was, at each other one that it has: f32 shows small faults
/// that 16 bits hide.
pub fn at_each_precision(options: DeviceOptions) -> Result<Vec<Device>> {
    let options = DeviceOptions { poison: true, ..options };
    let first = Device::open(&options)?;
    let has =
        |precision: Precision| precision != first.precision() && (first.gpu_info().is_none() || precision.suits_gpu());
    let kind = first.name().parse()?;
    let others = Precision::ALL.into_iter().filter(|&precision| options.precision.is_none() && has(precision));
    let others =
        others.map(|precision| Device::open(&DeviceOptions { kind, precision: Some(precision), ..options.clone() }));
    std::iter::once(Ok(first.clone())).chain(others).collect()
}

/// Which random cases to try.
#[derive(Clone, Debug)]
pub struct Search {
    /// The most cases.
    pub cases: usize,
    /// No case starts after this time.
    pub time_limit: Option<Duration>,
    /// The first case's seed, which fixes its shape and its inputs. Each later case takes the next.
    pub seed: u64,
    /// `key=value,…` for the dimensions that are not to be random, nor to be shrunk.
    pub fixed: String,
    /// Whether to check the reference's gradients against finite differences too.
    pub reference: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self { cases: 300, time_limit: None, seed: 0, fixed: String::new(), reference: false }
    }
}

/// What a [`Search`] found.
#[derive(Debug)]
pub struct Finding {
    /// How many cases ran, without those tried while shrinking.
    pub cases: usize,
    /// The first that failed, shrunk.
    pub failure: Option<Failure>,
}

/// A case that breaks the [rule](super::check), panics or ends in an error.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Where it ran.
    pub device: Device,
    /// Its shape.
    pub shape: Shape,
    /// Its seed.
    pub seed: u64,
    /// The worst element, or the message.
    pub cause: String,
    /// A device that has failed may go on failing whatever it is given.
    is_device_error: bool,
}

impl Search {
    /// Tries cases of `op`, on each of `devices` in turn. An error means that no case could be made.
    pub fn run(&self, op: &Op, devices: &[Device]) -> Result<Finding> {
        ensure!(!devices.is_empty(), "a check needs a device");
        self.require_accepted(op)?;
        let (start, mut cases) = (Instant::now(), 0);
        for device in devices.iter().cycle().take(self.cases) {
            let seed = self.seed.wrapping_add(cases as u64);
            let shape = Shape::random(op.dimensions, &mut Key::new(seed).child(u64::MAX).stream()).with(&self.fixed)?;
            cases += 1;
            if let Some(failure) = self.attempt(op, device, &shape, seed)? {
                return Ok(Finding { cases, failure: Some(self.shrink(op, failure)?) });
            }
            if self.time_limit.is_some_and(|limit| start.elapsed() >= limit) {
                break;
            }
        }
        Ok(Finding { cases, failure: None })
    }

    /// An op may refuse a value that its checks never choose, and that is no fault of its kernels. So the simplest
    /// case with those values runs once on the CPU, and a refusal there is an error of the search.
    fn require_accepted(&self, op: &Op) -> Result<()> {
        let simplest = Shape::from_fn(op.dimensions, |dimension| dimension.choices()[0]);
        let fixed = simplest.clone().with(&self.fixed)?;
        let unusual = fixed.entries().zip(op.dimensions).filter(|((_, value), key)| !key.choices().contains(value));
        let unusual = String::from_iter(unusual.map(|((name, value), _)| format!("{name}={value},")));
        if unusual.is_empty() {
            return Ok(());
        }
        require_checkable(op.name, &fixed)?;
        let (trial, cpu) = (op.trial(&simplest.with(&unusual)?, self.seed)?, Device::cpu(Precision::F32)?);
        match catch_unwind(AssertUnwindSafe(|| trial.run(&mut Tape::inference(), &trial.tensors(&cpu)?))) {
            Ok(Err(refusal @ Error::Invalid(_))) => Err(refusal),
            _ => Ok(()),
        }
    }

    fn attempt(&self, op: &Op, device: &Device, shape: &Shape, seed: u64) -> Result<Option<Failure>> {
        require_checkable(op.name, shape)?;
        let trial = op.trial(shape, seed)?;
        let check = |trial: &Trial| match self.reference.then(|| trial.check_reference()).flatten() {
            None => trial.check(device),
            mismatch => Ok(mismatch),
        };
        let (cause, is_device_error) = match catch_unwind(AssertUnwindSafe(|| check(&trial))) {
            Ok(Ok(None)) => return Ok(None),
            Ok(Ok(Some(mismatch))) => (mismatch.to_string(), false),
            Ok(Err(error)) => (error.to_string(), matches!(error, Error::Device(_))),
            Err(panic) => {
                let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                (format!("it panicked: {}", message.unwrap_or("no message")), false)
            }
        };
        Ok(Some(Failure { device: device.clone(), shape: shape.clone(), seed, cause, is_device_error }))
    }

    /// Moves one dimension at a time to an earlier choice that still fails, until none can move.
    fn shrink(&self, op: &Op, mut failure: Failure) -> Result<Failure> {
        loop {
            let before = failure.shape.clone();
            for dimension in op.dimensions {
                let present: String = failure.shape.get(dimension.name)?;
                for choice in dimension.choices().into_iter().take_while(|&choice| choice != present) {
                    let simpler = failure.shape.clone().with(&format!("{}={choice},{}", dimension.name, self.fixed))?;
                    if failure.is_device_error || simpler == failure.shape {
                        break;
                    }
                    if let Ok(Some(smaller)) = self.attempt(op, &failure.device, &simpler, failure.seed) {
                        failure = smaller;
                        break;
                    }
                }
            }
            if failure.shape == before {
                return Ok(failure);
            }
        }
    }
}

impl Finding {
    /// The failure as an error, if there is one.
    pub(super) fn into_result(self, op: &Op) -> Result<()> {
        let Some(failure) = self.failure else { return Ok(()) };
        let (cause, replay) = (&failure.cause, failure.replay(op));
        Err(Error::Invalid(format!("{} is wrong, so it was not timed: {cause}\nreplay: {replay}", op.name)))
    }
}

impl Failure {
    /// The command that runs this one case again.
    pub fn replay(&self, op: &Op) -> String {
        let Self { device, shape, seed, .. } = self;
        let best_set = crate::device::InstructionSet::available()[0].to_string();
        let (name, set, precision) = (device.name(), device.instruction_set(), device.precision());
        let (variable, threads) = match name.as_str() {
            "cpu" if set != best_set => (format!("XINHUO_CPU={set} "), format!(" --threads {}", device.threads())),
            "cpu" => (String::new(), format!(" --threads {}", device.threads())),
            _ => Default::default(),
        };
        let case = format!("{} --shape {shape} --seed {seed} --cases 1", op.name);
        format!("{variable}xinhuo check {case} --device {name} --precision {precision}{threads}")
    }
}
