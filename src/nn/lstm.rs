//! An LSTM with its parameters.

use super::{Start, Weights};
use crate::{Parameter, Result, Sequences, Tape, Tensor, ops};

/// One layer, with the `weight_ih`, `weight_hh` and `bias` of each direction laid out as in [`ops::LstmWeights`].
pub struct Lstm {
    directions: Vec<[Parameter; 3]>,
}

impl Lstm {
    /// A direction for each of `modules`; the second reads from the end. Random forget gates start mostly open, so that
    /// the first gradients reach far back.
    pub fn new(weights: &mut Weights, modules: &[&str], inputs: usize, units: usize) -> Result<Self> {
        let (start, gates) = (Start::for_inputs(units), 4 * units);
        let direction = |&module: &&str| {
            let mut field = |name, shape: &[usize], start| weights.parameter(&[module.to_owned()], name, shape, start);
            Ok([
                field("weight_ih", &[gates, inputs], start)?,
                field("weight_hh", &[gates, units], start)?,
                field("bias", &[gates], Start::OnesIn(units, 2 * units))?,
            ])
        };
        Ok(Self { directions: modules.iter().map(direction).collect::<Result<_>>()? })
    }

    /// See [`ops::lstm()`]. `first` holds the hidden and the cell state before the first step.
    pub fn forward(
        &self,
        tape: &mut Tape,
        input: &Tensor,
        sequences: &Sequences,
        [first_hidden, first_cell]: [Option<&Tensor>; 2],
    ) -> Result<ops::LstmOutput> {
        let tensors = Vec::from_iter(self.directions.iter().map(|fields| fields.each_ref().map(Parameter::tensor)));
        let directions =
            tensors.iter().map(|[input, recurrent, bias]| ops::LstmWeights { input, recurrent, bias: Some(bias) });
        ops::lstm(
            tape,
            input,
            ops::Lstm { sequences, directions: &Vec::from_iter(directions), first_hidden, first_cell },
        )
    }
}
