//! The scalar reference: one direction of one sequence at a time, token by token.

use crate::ops::Activation;
use crate::ops::linear::reference::Inputs as Projection;
use crate::ops::reference::{Matrix, Real};
use crate::{Precision, Sequences};

/// The weights of one direction.
#[derive(Clone, Copy)]
pub struct Weights<'a, F> {
    /// `4·units × inputs`.
    pub input: &'a Matrix<F>,
    /// `4·units × units`.
    pub recurrent: &'a Matrix<F>,
    /// `1 × 4·units`.
    pub bias: Option<&'a Matrix<F>>,
}

/// The inputs of an LSTM.
pub struct Inputs<'a, F> {
    /// Which rows belong together.
    pub sequences: &'a Sequences,
    /// `tokens × inputs`.
    pub input: &'a Matrix<F>,
    /// The forward direction, and perhaps the reverse one.
    pub directions: Vec<Weights<'a, F>>,
    /// The first hidden and cell states, `sequences × directions·units`.
    pub first: [Option<&'a Matrix<F>>; 2],
}

/// One step. Each matrix is one row.
struct Step<F> {
    token: usize,
    hidden_before: Matrix<F>,
    cell_before: Matrix<F>,
    /// The input, forget, candidate and output gates.
    gates: [Vec<F>; 4],
    cell: Matrix<F>,
    hidden: Matrix<F>,
}

impl<F: Real> Inputs<'_, F> {
    fn units(&self) -> usize {
        self.directions[0].recurrent.columns
    }

    fn zero_states(&self, rows: usize) -> Matrix<F> {
        Matrix::zeros(rows, self.directions.len() * self.units())
    }

    /// One direction's part of a row of states.
    fn state(&self, states: Option<&Matrix<F>>, row: usize, direction: usize) -> Matrix<F> {
        let units = self.units();
        Matrix::from_fn(1, units, |_, unit| states.map_or(F::zero(), |states| states[(row, direction * units + unit)]))
    }

    fn projection(&self, direction: usize) -> Projection<'_, F> {
        let Weights { input: weight, bias, .. } = self.directions[direction];
        Projection { input: self.input, weight, bias }
    }

    /// The steps of each sequence, in the order that this direction takes them.
    fn steps(&self, direction: usize, precision: Precision) -> Vec<Vec<Step<F>>> {
        let projected = self.projection(direction).forward(Activation::Identity, precision);
        let (units, weight) = (self.units(), self.directions[direction].recurrent.rounded(precision));
        let sigmoid = |x: F| F::one() / (F::one() + (-x).exp());
        let of_sequence = |(sequence, rows): (usize, std::ops::Range<usize>)| {
            let [mut hidden, mut cell] = self.first.map(|states| self.state(states, sequence, direction));
            let tokens: Vec<_> = if direction == 0 { rows.collect() } else { rows.rev().collect() };
            let step = |token| {
                let (hidden_before, cell_before) = (hidden.clone(), cell.clone());
                let recurrent = times_rounded(&hidden, &weight, precision);
                let gates: [Vec<F>; 4] = std::array::from_fn(|gate| {
                    let sums = (gate * units..(gate + 1) * units).map(|at| projected[(token, at)] + recurrent[(0, at)]);
                    sums.map(|sum| if gate == 2 { sum.tanh() } else { sigmoid(sum) }).collect()
                });
                let [input, forget, candidate, output] = &gates;
                cell = cell.map(|_, unit, before| forget[unit] * before + input[unit] * candidate[unit]);
                hidden = cell.map(|_, unit, cell| output[unit] * cell.tanh());
                Step { token, hidden_before, cell_before, gates, cell: cell.clone(), hidden: hidden.clone() }
            };
            tokens.into_iter().map(step).collect()
        };
        self.sequences.ranges().enumerate().map(of_sequence).collect()
    }

    /// The hidden state of each token, and the last hidden and cell states.
    pub fn forward(&self, precision: Precision) -> [Matrix<F>; 3] {
        let count = self.sequences.count();
        let [mut hidden, mut last_hidden, mut last_cell] =
            [self.input.rows, count, count].map(|rows| self.zero_states(rows));
        for direction in 0..self.directions.len() {
            let column = direction * self.units();
            for (sequence, steps) in self.steps(direction, precision).iter().enumerate() {
                steps.iter().for_each(|step| hidden.add_part(step.token, column, &step.hidden));
                let first = self.first.map(|states| self.state(states, sequence, direction));
                last_hidden.add_part(sequence, column, steps.last().map_or(&first[0], |step| &step.hidden));
                last_cell.add_part(sequence, column, steps.last().map_or(&first[1], |step| &step.cell));
            }
        }
        [hidden, last_hidden, last_cell]
    }

    /// From the gradients of [`forward`](Self::forward)'s results (`None` is zeros), those of the input,
    /// of each direction's input weight, recurrent weight and bias, and of the first states that exist.
    pub fn backward(&self, gradients: [Option<&Matrix<F>>; 3], precision: Precision) -> Vec<Matrix<F>> {
        let (tokens, units, one) = (self.input.rows, self.units(), F::one());
        let mut results = vec![Matrix::zeros(tokens, self.input.columns)];
        let mut of_first = [(); 2].map(|()| self.zero_states(self.sequences.count()));
        for (direction, weights) in self.directions.iter().enumerate() {
            let weight = weights.recurrent.transposed().rounded(precision);
            let (mut of_sums, mut previous) = (Matrix::zeros(tokens, 4 * units), Matrix::zeros(tokens, units));
            for (sequence, steps) in self.steps(direction, precision).iter().enumerate() {
                let [mut of_hidden, mut of_cell] = [1, 2].map(|last| self.state(gradients[last], sequence, direction));
                for step in steps.iter().rev() {
                    of_hidden.add_part(0, 0, &self.state(gradients[0], step.token, direction));
                    for unit in 0..units {
                        let [input, forget, candidate, output] = step.gates.each_ref().map(|gate| gate[unit]);
                        let (squashed, hidden) = (step.cell[(0, unit)].tanh(), of_hidden[(0, unit)]);
                        let cell = of_cell[(0, unit)] + hidden * output * (one - squashed * squashed);
                        of_sums[(step.token, unit)] = cell * candidate * input * (one - input);
                        of_sums[(step.token, units + unit)] =
                            cell * step.cell_before[(0, unit)] * forget * (one - forget);
                        of_sums[(step.token, 2 * units + unit)] = cell * input * (one - candidate * candidate);
                        of_sums[(step.token, 3 * units + unit)] = hidden * squashed * output * (one - output);
                        of_cell[(0, unit)] = cell * forget;
                    }
                    of_hidden =
                        times_rounded(&of_sums.part(step.token..step.token + 1, 0..4 * units), &weight, precision);
                    previous.add_part(step.token, 0, &step.hidden_before);
                }
                of_first[0].add_part(sequence, direction * units, &of_hidden);
                of_first[1].add_part(sequence, direction * units, &of_cell);
            }
            let mut of_projection = self.projection(direction).backward(Activation::Identity, &of_sums, precision);
            results[0].add_part(0, 0, &of_projection.remove(0));
            of_projection.insert(1, of_sums.transposed().times(&previous, precision));
            results.extend(of_projection);
        }
        results.extend(of_first.into_iter().zip(self.first).filter_map(|(gradient, state)| state.and(Some(gradient))));
        results
    }
}

/// `row · weightᵀ`, for a weight that has been rounded to `precision` once for all steps.
fn times_rounded<F: Real>(row: &Matrix<F>, weight: &Matrix<F>, precision: Precision) -> Matrix<F> {
    let row = row.rounded(precision).values;
    Matrix::from_fn(1, weight.rows, |_, column| row.iter().zip(weight.row(column)).map(|(&a, &b)| a * b).sum())
}
