//! An op's cases: the one description that its tests, its gradient checks and its benchmarks all use.

use super::reference::{Matrix, Real};
use super::shape::{Dimension, Shape};
use crate::error::ensure;
use crate::random::{Key, Stream};
use crate::{DataType, Device, Precision, Result, Tape, Tensor};

/// One use of an op: its settings, a way to run it, and its reference.
pub trait Case: Sized + Send + Sync + 'static {
    /// The op's name on the command line.
    const NAME: &'static str;
    /// Its sizes and switches.
    const DIMENSIONS: &'static [Dimension];
    /// The shapes that are worth timing.
    const BENCHMARKS: &'static [&'static str];
    /// Whether it has matrix products, so that the device's precision changes its results.
    const MULTIPLIES: bool = false;

    /// Makes a case of this shape, and its inputs.
    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)>;
    /// Runs the op on the inputs' device.
    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
    /// The reference's outputs, with the operands of products rounded to `precision`.
    fn forward<F: Real>(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>>;
    /// The reference's gradient of each tracked input, from the gradient of each output.
    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>>;
}

impl Matrix<f32> {
    /// Standard normal values. Past a million they repeat, with a prime period, so that benchmarks start quickly.
    pub(crate) fn normal(rows: usize, columns: usize, random: &mut Stream) -> Self {
        const PERIOD: usize = 1_048_583;
        let count = rows * columns;
        let mut values = Vec::with_capacity(count);
        values.resize_with(count.min(PERIOD), || random.normal());
        while values.len() < count {
            values.extend_from_within(..PERIOD.min(count - values.len()));
        }
        Self { rows, columns, values }
    }
}

/// One input of a case.
#[derive(Clone, Debug)]
pub struct Input {
    /// What a failure calls it.
    pub name: &'static str,
    /// Its values.
    pub values: Matrix<f32>,
    /// Whether it has a gradient.
    pub tracked: bool,
    /// Whether it is stored as [`DataType::operand_of`] its device.
    pub narrow: bool,
}

impl Input {
    /// A tracked input with standard normal values.
    pub fn normal(name: &'static str, rows: usize, columns: usize, random: &mut Stream) -> Result<Self> {
        const LARGEST: usize = 1 << 30;
        ensure!(
            rows.saturating_mul(columns) <= LARGEST,
            "{name} would be {rows} × {columns}; the limit is 2^30 values"
        );
        Ok(Self { name, values: Matrix::normal(rows, columns, random), tracked: true, narrow: false })
    }

    /// With `change` applied to each value.
    pub fn map(mut self, mut change: impl FnMut(f32) -> f32) -> Self {
        self.values.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    /// Without a gradient.
    pub fn constant(self) -> Self {
        Self { tracked: false, ..self }
    }

    /// If `narrow`, stored as bf16 wherever products take that. The values are rounded to fit.
    pub fn narrowed(self, narrow: bool) -> Self {
        if narrow { Self { values: self.values.rounded(Precision::Bf16), narrow, ..self } } else { self }
    }

    /// The input as a tensor.
    pub fn to_tensor(&self, device: &Device) -> Result<Tensor> {
        let mut tensor = Tensor::from_slice(device, self.values.rows, self.values.columns, &self.values.values)?;
        if self.narrow {
            tensor = tensor.converted(DataType::operand_of(device))?;
        }
        Ok(if self.tracked { tensor.tracked() } else { tensor })
    }
}

/// The cases of one op, whatever its [`Case`] type.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    /// [`Case::NAME`].
    pub name: &'static str,
    /// [`Case::DIMENSIONS`].
    pub dimensions: &'static [Dimension],
    /// [`Case::BENCHMARKS`].
    pub benchmarks: &'static [&'static str],
    /// [`Case::MULTIPLIES`].
    pub multiplies: bool,
    make: fn(&Shape, &mut Stream) -> Result<Trial>,
}

impl Op {
    /// The op that `C` describes.
    pub const fn of<C: Case>() -> Self {
        let make = |shape: &Shape, random: &mut Stream| {
            let (case, inputs) = C::new(shape, random)?;
            Ok(Trial { inputs, multiplies: C::MULTIPLIES, key: random.key(), case: Box::new(case) })
        };
        Self { name: C::NAME, dimensions: C::DIMENSIONS, benchmarks: C::BENCHMARKS, multiplies: C::MULTIPLIES, make }
    }

    /// The op of this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        super::ALL.iter().find(|op| op.name == name).ok_or_else(|| {
            let names: Vec<_> = super::ALL.iter().map(|op| op.name).collect();
            crate::Error::Invalid(format!("there is no op '{name}'; there are {}", names.join(", ")))
        })
    }

    /// The case of this shape whose inputs `seed` fixes.
    pub fn trial(&self, shape: &Shape, seed: u64) -> Result<Trial> {
        super::limits::require_runnable(self.name, shape)?;
        (self.make)(shape, &mut Key::new(seed).stream())
    }
}

/// A case with its inputs, ready to run.
pub struct Trial {
    /// The inputs.
    pub inputs: Vec<Input>,
    pub(crate) multiplies: bool,
    /// For whatever else a check draws, such as the outputs' gradients.
    pub(crate) key: Key,
    pub(crate) case: Box<dyn AnyCase>,
}

impl Trial {
    /// The inputs on a device.
    pub fn tensors(&self, device: &Device) -> Result<Vec<Tensor>> {
        self.inputs.iter().map(|input| input.to_tensor(device)).collect()
    }

    /// [`Case::run`].
    pub fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.case.run(tape, inputs)
    }
}

/// A [`Case`]'s reference in one float type.
pub(crate) trait Reference<F> {
    fn forward(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>>;
    fn backward(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>>;
}

impl<F: Real, C: Case> Reference<F> for C {
    fn forward(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        Case::forward(self, inputs, precision)
    }

    fn backward(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        Case::backward(self, inputs, gradients, precision)
    }
}

/// A [`Case`] behind a pointer.
pub(crate) trait AnyCase: Reference<f32> + Reference<f64> + Send + Sync {
    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>>;
}

impl<C: Case> AnyCase for C {
    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Case::run(self, tape, inputs)
    }
}
