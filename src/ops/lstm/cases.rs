//! The cases of [`lstm`](super::lstm()).

use super::{GATES, Lstm, LstmWeights, lstm, reference};
use crate::error::ensure;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, RAGGED, Shape};
use crate::random::Stream;
use crate::{Error, Precision, Result, Sequences, Tape, Tensor};

/// An LSTM layer. `first` names the first states that are given, and `outputs` the results that are used.
pub struct LstmCase {
    sequences: Sequences,
    directions: usize,
    bias: bool,
    /// For the hidden and the cell state.
    first: [bool; 2],
    /// For each token's hidden state, the last hidden state and the last cell state.
    outputs: [bool; 3],
}

/// Reads a dimension that is `all`, `none` or one of `names`, as a flag for each name.
fn flags<const N: usize>(shape: &Shape, key: &str, names: [&str; N]) -> Result<[bool; N]> {
    match shape.get::<String>(key)?.as_str() {
        "all" => Ok([true; N]),
        value if value == "none" || names.contains(&value) => Ok(names.map(|name| name == value)),
        other => Err(Error::Invalid(format!("{key} must be all, none or one of {}, not '{other}'", names.join(", ")))),
    }
}

/// The next item for each flag that is set.
fn present<T, const N: usize>(flags: [bool; N], mut items: impl Iterator<Item = T>) -> [Option<T>; N] {
    flags.map(|is_present| if is_present { items.next() } else { None })
}

impl LstmCase {
    /// Each direction's weights, and the first states.
    fn split<'a, T>(&self, inputs: &'a [T]) -> (impl Iterator<Item = &'a [T]>, [Option<&'a T>; 2]) {
        let each = 2 + usize::from(self.bias);
        let (weights, first) = inputs[1..].split_at(self.directions * each);
        (weights.chunks(each), present(self.first, first.iter()))
    }

    fn named<'a, F>(&'a self, inputs: &'a [Matrix<F>]) -> reference::Inputs<'a, F> {
        let (weights, first) = self.split(inputs);
        let directions = weights.map(|all| reference::Weights { input: &all[0], recurrent: &all[1], bias: all.get(2) });
        reference::Inputs { sequences: &self.sequences, input: &inputs[0], directions: directions.collect(), first }
    }

    fn used<T>(&self, outputs: [T; 3]) -> Vec<T> {
        outputs.into_iter().zip(self.outputs).filter_map(|(output, used)| used.then_some(output)).collect()
    }
}

impl Case for LstmCase {
    const NAME: &'static str = "bilstm";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("batch", "64", "1 2 5 9 17 35"),
        Dimension::new("length", "64", "1 2 3 6 11"),
        Dimension::new("input", "300", "1 5 33"),
        Dimension::new("hidden", "256", "1 3 8 16 17 32 50 131"),
        Dimension::new("directions", "2", "1 2"),
        RAGGED,
        Dimension::new("bias", "true", "false true"),
        Dimension::new("first", "none", "none all hidden cell"),
        Dimension::new("outputs", "all", "all all hidden last_hidden last_cell"),
        Dimension::new("narrow", "false", "false true"),
    ];
    const BENCHMARKS: &'static [&'static str] = &[
        "batch=64,length=64,input=300,hidden=256",
        "batch=64,length=64,input=300,hidden=256,ragged=true",
        "batch=1,length=30,input=300,hidden=256",
        "batch=32,length=53,input=300,hidden=512,ragged=true,directions=1,first=all",
    ];
    const MULTIPLIES: bool = true;

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        const NAMES: [[&str; 3]; 2] = [
            ["input weight", "recurrent weight", "bias"],
            ["reverse input weight", "reverse recurrent weight", "reverse bias"],
        ];
        let (width, units) = (shape.size("input")?, shape.size("hidden")?);
        let case = Self {
            sequences: shape.sequences(random)?,
            directions: shape.size("directions")?,
            bias: shape.get("bias")?,
            first: flags(shape, "first", ["hidden", "cell"])?,
            outputs: flags(shape, "outputs", ["hidden", "last_hidden", "last_cell"])?,
        };
        ensure!(case.directions <= 2, "directions must be 1 or 2, not {}", case.directions);
        ensure!(case.outputs.contains(&true), "outputs must name at least one result");

        let mut inputs =
            vec![Input::normal("input", case.sequences.tokens(), width, random)?.narrowed(shape.get("narrow")?)];
        for [input, recurrent, bias] in NAMES.into_iter().take(case.directions) {
            for (name, depth) in [(input, width), (recurrent, units)] {
                inputs.push(
                    Input::normal(name, GATES * units, depth, random)?.map(|value| value / (depth as f32).sqrt()),
                );
            }
            if case.bias {
                inputs.push(Input::normal(bias, 1, GATES * units, random)?);
            }
        }
        for (name, _) in ["first hidden state", "first cell state"].into_iter().zip(case.first).filter(|pair| pair.1) {
            inputs.push(Input::normal(name, case.sequences.count(), case.directions * units, random)?);
        }
        Ok((case, inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (weights, [first_hidden, first_cell]) = self.split(inputs);
        let directions: Vec<_> =
            weights.map(|all| LstmWeights { input: &all[0], recurrent: &all[1], bias: all.get(2) }).collect();
        let output =
            lstm(tape, &inputs[0], Lstm { first_hidden, first_cell, ..Lstm::new(&self.sequences, &directions) })?;
        Ok(self.used([output.hidden, output.last_hidden, output.last_cell]))
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        self.used(self.named(inputs).forward(precision))
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], precision: Precision) -> Vec<Matrix<F>> {
        self.named(inputs).backward(present(self.outputs, gradients.iter()), precision)
    }
}
