//! The scalar reference.

use std::f64::consts::PI;

use crate::Precision;
use crate::device::Activation;
use crate::ops::reference::{Matrix, Real};

/// An activation's value and slope at `x`.
pub fn activate<F: Real>(activation: Activation, x: F) -> (F, F) {
    let (one, half) = (F::one(), F::of(0.5));
    match activation {
        Activation::Identity => (x, one),
        Activation::Relu => (x.max(F::zero()), F::of(u8::from(x > F::zero()))),
        Activation::Tanh => (x.tanh(), one - x.tanh().powi(2)),
        Activation::Gelu => {
            let below = half * (one + F::of(libm::erf(x.wide() / 2f64.sqrt())));
            (x * below, below + x * (-half * x * x).exp() / F::of((2.0 * PI).sqrt()))
        }
        Activation::GeluTanh => {
            let (factor, cubic) = (F::of((2.0 / PI).sqrt()), F::of(0.044_715));
            let gate = (factor * (x + cubic * x.powi(3))).tanh();
            let gate_slope = (one - gate * gate) * factor * (one + F::of(3) * cubic * x * x);
            (half * x * (one + gate), half * (one + gate + x * gate_slope))
        }
        Activation::Silu => {
            let gate = one / (one + (-x).exp());
            (x * gate, gate + x * gate * (one - gate))
        }
    }
}

/// The inputs of a linear layer.
#[derive(Clone, Copy)]
pub struct Inputs<'a, F> {
    /// `rows × inputs`.
    pub input: &'a Matrix<F>,
    /// `outputs × inputs`.
    pub weight: &'a Matrix<F>,
    /// `1 × outputs`.
    pub bias: Option<&'a Matrix<F>>,
}

impl<'a, F: Real> Inputs<'a, F> {
    /// From a list of the input, the weight and perhaps the bias.
    pub fn of(list: &'a [Matrix<F>]) -> Self {
        Self { input: &list[0], weight: &list[1], bias: list.get(2) }
    }

    fn sums(self, precision: Precision) -> Matrix<F> {
        let product = self.input.times_transposed(self.weight, precision);
        product.map(|_, column, value| value + self.bias.map_or(F::zero(), |bias| bias[(0, column)]))
    }

    /// The output.
    pub fn forward(self, activation: Activation, precision: Precision) -> Matrix<F> {
        self.sums(precision).map(|_, _, sum| activate(activation, sum).0)
    }

    /// The gradients of the input, the weight and, if there is one, the bias.
    pub fn backward(self, activation: Activation, gradient: &Matrix<F>, precision: Precision) -> Vec<Matrix<F>> {
        let inner = match activation {
            Activation::Identity => gradient.clone(),
            _ => {
                // In bf16 the slopes may be stored as operands, which the bias's gradient sees too.
                let storage = if matches!(precision, Precision::Bf16 | Precision::Mixed) {
                    Precision::Bf16
                } else {
                    Precision::F32
                };
                let slopes = self.sums(precision).map(|_, _, sum| activate(activation, sum).1).rounded(storage);
                slopes.map(|row, column, slope| gradient[(row, column)] * slope)
            }
        };
        let products = [inner.times(self.weight, precision), inner.transposed().times(self.input, precision)];
        products.into_iter().chain(self.bias.map(|_| inner.column_sums())).collect()
    }
}
