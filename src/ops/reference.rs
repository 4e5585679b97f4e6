//! What the references share: a plain matrix, and a product that rounds as a kernel's precision does.
//! Nothing here is used by a kernel.

use std::fmt::Debug;
use std::iter::Sum;
use std::ops::{AddAssign, Index, IndexMut, Range};

use half::bf16;

use crate::Precision;

/// The float type that a reference computes in: f64 for the truth, f32 for the yardstick.
pub trait Real: num_traits::Float + AddAssign + Sum + Debug {
    /// The nearest value of this type.
    fn of(value: impl Into<f64>) -> Self;
    /// The same value as an f64.
    fn wide(self) -> f64;
    /// A count as a float.
    fn count(count: usize) -> Self {
        Self::of(count as f64)
    }
}

impl Real for f32 {
    fn of(value: impl Into<f64>) -> Self {
        value.into() as f32
    }

    fn wide(self) -> f64 {
        self.into()
    }
}

impl Real for f64 {
    fn of(value: impl Into<f64>) -> Self {
        value.into()
    }

    fn wide(self) -> f64 {
        self
    }
}

/// A row-major matrix on the host, indexed by `(row, column)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<F> {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// The values, row after row.
    pub values: Vec<F>,
}

impl<F: Real> Matrix<F> {
    /// The matrix of `value(row, column)`, called row after row.
    pub fn from_fn(rows: usize, columns: usize, mut value: impl FnMut(usize, usize) -> F) -> Self {
        let mut values = Vec::with_capacity(rows * columns);
        (0..rows).for_each(|row| values.extend((0..columns).map(|column| value(row, column))));
        Self { rows, columns, values }
    }

    /// A matrix of zeros.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, values: vec![F::zero(); rows * columns] }
    }

    /// One row.
    pub fn row(&self, row: usize) -> &[F] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// The matrix of `change(row, column, value)`.
    pub fn map<G: Real>(&self, mut change: impl FnMut(usize, usize, F) -> G) -> Matrix<G> {
        Matrix::from_fn(self.rows, self.columns, |row, column| change(row, column, self[(row, column)]))
    }

    /// Rows and columns swapped.
    pub fn transposed(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |row, column| self[(column, row)])
    }

    /// A copy of a rectangle.
    pub fn part(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Self::from_fn(rows.len(), columns.len(), |row, column| self[(rows.start + row, columns.start + column)])
    }

    /// Adds `part` to the rectangle whose first element is at `row` and `column`.
    pub fn add_part(&mut self, row: usize, column: usize, part: &Self) {
        for (at, &value) in part.values.iter().enumerate() {
            self[(row + at / part.columns, column + at % part.columns)] += value;
        }
    }

    /// One row with the sum of each column.
    pub fn column_sums(&self) -> Self {
        Self::from_fn(1, self.columns, |_, column| (0..self.rows).map(|row| self[(row, column)]).sum())
    }

    /// `self · otherᵀ`, with both operands first rounded to `precision` along their rows.
    pub fn times_transposed(&self, other: &Self, precision: Precision) -> Self {
        assert_eq!(self.columns, other.columns, "the operands must have one depth");
        let (left, right) = (self.rounded(precision), other.rounded(precision));
        Self::from_fn(left.rows, right.rows, |i, j| left.row(i).iter().zip(right.row(j)).map(|(&a, &b)| a * b).sum())
    }

    /// `self · other`, rounded likewise.
    pub fn times(&self, other: &Self, precision: Precision) -> Self {
        self.times_transposed(&other.transposed(), precision)
    }

    /// The values that a product at `precision` sees, when it sums along the rows.
    pub fn rounded(&self, precision: Precision) -> Self {
        let (mut rounded, depth) = (self.clone(), self.columns.max(1));
        match precision {
            Precision::F32 => {}
            Precision::Bf16 => rounded.values.iter_mut().for_each(|value| *value = F::of(bf16::from_f64(value.wide()))),
            Precision::Mixed => return self.rounded(Precision::Bf16).rounded(Precision::Int16),
            Precision::Int16 => {
                let block = depth.div_ceil(depth.div_ceil(512)).next_multiple_of(32);
                for block in rounded.values.chunks_mut(depth).flat_map(|row| row.chunks_mut(block)) {
                    round_to_steps(block, 2047);
                }
            }
            // The rotation keeps lengths, and so the errors of inputs that have no outliers.
            Precision::Int8 => rounded.values.chunks_mut(depth).for_each(|row| round_to_steps(row, 63)),
        }
        rounded
    }
}

/// Rounds to multiples of the largest magnitude over `steps`.
fn round_to_steps<F: Real>(values: &mut [F], steps: u16) {
    let step = values.iter().fold(F::zero(), |most, value| most.max(value.abs())) / F::of(steps);
    values.iter_mut().filter(|value| !value.is_zero()).for_each(|value| *value = (*value / step).round() * step);
}

impl<F> Index<(usize, usize)> for Matrix<F> {
    type Output = F;

    fn index(&self, (row, column): (usize, usize)) -> &F {
        assert!(column < self.columns);
        &self.values[row * self.columns + column]
    }
}

impl<F> IndexMut<(usize, usize)> for Matrix<F> {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut F {
        assert!(column < self.columns);
        &mut self.values[row * self.columns + column]
    }
}
