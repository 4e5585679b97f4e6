//! Checks a device against an op's reference, and the reference against finite differences.
//!
//! One rule serves every op. The truth is the reference in f64. The yardstick is the reference in f32,
//! with the operands of products rounded as the device rounds them. A kernel may err [`ERROR_MULTIPLE`]
//! times as much as the yardstick, plus a rounding floor. NaN never passes.

use std::fmt;

use crate::ops::case::{Reference, Trial};
use crate::ops::reference::{Matrix, Real};
use crate::{DataType, Device, Precision, Result, Tape, Tensor};

/// How many times the yardstick's largest error a kernel may have.
pub const ERROR_MULTIPLE: f64 = 4.0;

/// The worst element of a result that breaks the rule.
#[derive(Clone, Debug)]
pub struct Mismatch {
    /// Which result.
    pub result: String,
    /// The element's row and column.
    pub at: (usize, usize),
    /// Its value.
    pub got: f64,
    /// The true value.
    pub expected: f64,
    /// The largest error that would have passed.
    pub allowed: f64,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { result, at: (row, column), got, expected, allowed } = self;
        let error = (got - expected).abs();
        write!(formatter, "{result}[{row}, {column}] is {got:.7e}, not {expected:.7e}: ")?;
        write!(formatter, "off by {error:.1e}, where {allowed:.1e} is allowed")
    }
}

/// The largest error that the rule allows a result computed at `precision`.
///
/// The floor is a few roundings of the largest true value, or of 1 if that is more: inputs are of
/// that size, and a result that cancels to nothing still carries their rounding.
pub fn allowed_error(truth: &Matrix<f64>, yardstick: &Matrix<f32>, precision: Precision) -> f64 {
    let largest =
        truth.values.iter().filter(|value| value.is_finite()).fold(1.0, |most: f64, value| most.max(value.abs()));
    let error =
        truth.values.iter().zip(&yardstick.values).fold(0.0, |most: f64, (a, b)| most.max((a - b.wide()).abs()));
    let roundings = match precision {
        Precision::F32 => 16.0 * f64::from(f32::EPSILON),
        Precision::Bf16 | Precision::Mixed => 1.0 / 128.0,
        Precision::Int16 => 1.0 / 2047.0,
        Precision::Int8 => 1.0 / 63.0,
    };
    ERROR_MULTIPLE * error + roundings * largest
}

/// The element of `got` that is furthest from `truth`, if it is off by more than `allowed`.
pub fn compare(result: &str, got: &[f32], truth: &Matrix<f64>, allowed: f64) -> Option<Mismatch> {
    let mismatch = |at, got, expected| Mismatch { result: result.to_owned(), at, got, expected, allowed };
    if got.len() != truth.values.len() {
        let lengths = mismatch((0, 0), got.len() as f64, truth.values.len() as f64);
        return Some(Mismatch { result: format!("the size of {result}"), allowed: 0.0, ..lengths });
    }
    let errors = got.iter().zip(&truth.values).map(|(a, b)| if a.wide() == *b { 0.0 } else { (a.wide() - b).abs() });
    // In the total order, NaN is above every number.
    let (at, error) = errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let passes = error <= allowed && error.is_finite();
    (!passes).then(|| mismatch((at / truth.columns, at % truth.columns), got[at].wide(), truth.values[at]))
}

/// What a reference gives for a trial.
struct Expected<F> {
    outputs: Vec<Matrix<F>>,
    gradients: Vec<Matrix<F>>,
}

impl Trial {
    /// Runs the trial on `device` and returns the first result that breaks the rule.
    ///
    /// It runs without a tape, with one, and with a second whose gradients must add to the first's. int8 has
    /// only the first.
    pub fn check(&self, device: &Device) -> Result<Option<Mismatch>> {
        let precision = if self.multiplies { device.precision() } else { Precision::F32 };
        let inputs = self.tensors(device)?;
        let outputs = self.run(&mut Tape::inference(), &inputs)?;
        let seeds = self.seeds(outputs.iter().map(Tensor::shape));
        let truth = self.expected::<f64>(&*self.case, &seeds, Precision::F32);
        let yardstick = self.expected::<f32>(&*self.case, &seeds, precision);

        let judge = |name: String, got: &Tensor, truth: &Matrix<f64>, yardstick: &Matrix<f32>, passes: f32| {
            let is_stored_coarser = got.data_type() == DataType::Bf16 && precision != Precision::Int8;
            let precision = if is_stored_coarser { Precision::Bf16 } else { precision };
            let values: Vec<_> = got.values()?.iter().map(|value| value / passes).collect();
            Ok(compare(&name, &values, truth, allowed_error(truth, yardstick, precision)))
        };
        let judge_outputs = |outputs: &[Tensor], how: &str| -> Result<Vec<_>> {
            assert_eq!(outputs.len(), truth.outputs.len(), "the reference must have the op's outputs");
            let name = |index| format!("output {index}{how}");
            (0..outputs.len())
                .map(|at| judge(name(at), &outputs[at], &truth.outputs[at], &yardstick.outputs[at], 1.0))
                .collect()
        };
        let mut verdicts = judge_outputs(&outputs, " without a tape")?;
        let has_backward = !truth.gradients.is_empty() && precision != Precision::Int8;
        let passes = if !has_backward { [].as_slice() } else { &[(1.0, ""), (2.0, ", added to an earlier one")] };
        for &(pass, how) in passes {
            let mut tape = Tape::recording();
            let outputs = self.run(&mut tape, &inputs)?;
            verdicts.extend(judge_outputs(&outputs, "")?);
            let tracked = outputs.iter().zip(&seeds).filter(|(output, _)| output.gradient().is_some());
            let seeded = tracked
                .map(|(output, seed)| Ok((output, Tensor::from_slice(device, seed.rows, seed.columns, &seed.values)?)));
            tape.backward_from(seeded.collect::<Result<Vec<_>>>()?)?;
            for (at, (input, tensor)) in self.inputs.iter().zip(&inputs).filter(|(input, _)| input.tracked).enumerate()
            {
                let written = tensor.gradient().and_then(|gradient| gradient.slot().clone());
                let got = written.map_or_else(|| Tensor::zeros(device, tensor.rows(), tensor.columns()), Ok)?;
                let name = format!("the gradient of {}{how}", input.name);
                verdicts.push(judge(name, &got, &truth.gradients[at], &yardstick.gradients[at], pass)?);
            }
        }
        Ok(verdicts.into_iter().flatten().next())
    }

    /// Checks the reference's gradients in f64 against central differences along a random direction.
    ///
    /// A wrong gradient fails along every direction, but a step across a kink such as ReLU's does not,
    /// so a failure must come twice.
    pub fn check_reference(&self) -> Option<Mismatch> {
        self.check_slopes(1).and_then(|_| self.check_slopes(2))
    }

    fn check_slopes(&self, attempt: u64) -> Option<Mismatch> {
        const STEP: f64 = 1e-7;
        let reference: &dyn Reference<f64> = &*self.case;
        let inputs = self.matrices::<f64>();
        let seeds =
            self.seeds(reference.forward(&inputs, Precision::F32).iter().map(|output| (output.rows, output.columns)));
        let gradients = self.expected(reference, &seeds, Precision::F32).gradients;
        let mut random = self.key.child(attempt).stream();
        let tracked = self.inputs.iter().enumerate().filter(|(_, input)| input.tracked);
        tracked.zip(gradients).find_map(|((index, input), gradient)| {
            let direction = gradient.map(|_, _, _| f64::from(random.normal()));
            let [ahead, behind] = [STEP, -STEP].map(|step| {
                let mut moved = inputs.clone();
                moved[index] = moved[index].map(|row, column, value| value + step * direction[(row, column)]);
                reference.forward(&moved, Precision::F32).into_iter().flat_map(|output| output.values)
            });
            let weights = seeds.iter().flat_map(|seed| &seed.values);
            let (mut expected, mut size) = (0.0, 0.0);
            for ((ahead, behind), weight) in ahead.zip(behind).zip(weights) {
                expected += (ahead - behind) / (2.0 * STEP) * weight.wide();
                size += (ahead * weight.wide()).abs();
            }
            // The step divides the outputs' own rounding too, which counts where they are very large.
            let rounding = ERROR_MULTIPLE * f64::EPSILON * size / STEP;
            let got: f64 = gradient.values.iter().zip(&direction.values).map(|(a, b)| a * b).sum();
            let allowed =
                rounding + 1e-5 * gradient.values.iter().map(|value| value * value).sum::<f64>().sqrt().max(1.0);
            let (result, passes) = (
                format!("the reference's slope along {}", input.name),
                (got - expected).abs() <= allowed && allowed.is_finite(),
            );
            (!passes).then_some(Mismatch { result, at: (0, 0), got, expected, allowed })
        })
    }

    fn matrices<F: Real>(&self) -> Vec<Matrix<F>> {
        self.inputs.iter().map(|input| input.values.map(|_, _, value| F::of(value))).collect()
    }

    /// Random gradients for outputs of these shapes, exact in either storage type.
    fn seeds(&self, shapes: impl Iterator<Item = (usize, usize)>) -> Vec<Matrix<f32>> {
        let mut random = self.key.child(0).stream();
        shapes
            .map(|(rows, columns)| Matrix::from_fn(rows, columns, |_, _| random.normal()).rounded(Precision::Bf16))
            .collect()
    }

    fn expected<F: Real>(
        &self,
        reference: &dyn Reference<F>,
        seeds: &[Matrix<f32>],
        precision: Precision,
    ) -> Expected<F> {
        let inputs = self.matrices();
        let seeds: Vec<_> = seeds.iter().map(|seed| seed.map(|_, _, value| F::of(value))).collect();
        let gradients = reference.backward(&inputs, &seeds, precision);
        let tracked = self.inputs.iter().filter(|input| input.tracked).count();
        assert_eq!(gradients.len(), tracked, "the reference must give a gradient for each tracked input");
        Expected { outputs: reference.forward(&inputs, precision), gradients }
    }
}
