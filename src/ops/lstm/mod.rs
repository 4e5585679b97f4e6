//! A long short-term memory over a whole packed batch, in one direction or both.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use super::linear::{Linear, add_weight_gradient, linear};
use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{DataType, Result, Sequences, Tape, Tensor};

/// The input, forget, candidate and output gates, in PyTorch's order.
const GATES: usize = 4;

/// The f32 weights of one direction, as PyTorch lays them out: the rows of the input, forget,
/// candidate and output gates, one gate after another.
#[derive(Clone, Copy, Debug)]
pub struct LstmWeights<'a> {
    /// `4·units × inputs`: PyTorch's `weight_ih`.
    pub input: &'a Tensor,
    /// `4·units × units`: PyTorch's `weight_hh`.
    pub recurrent: &'a Tensor,
    /// `1 × 4·units`: the sum of PyTorch's `bias_ih` and `bias_hh`.
    pub bias: Option<&'a Tensor>,
}

/// The settings of [`lstm`].
#[derive(Clone, Copy, Debug)]
pub struct Lstm<'a> {
    /// They may come in any order of length, and may be empty.
    pub sequences: &'a Sequences,
    /// One or two. The first reads each sequence from its start, and the second from its end.
    pub directions: &'a [LstmWeights<'a>],
    /// The hidden state before the first step, shaped like [`LstmOutput::last_hidden`]. `None` is zeros.
    pub first_hidden: Option<&'a Tensor>,
    /// The cell state before the first step, likewise.
    pub first_cell: Option<&'a Tensor>,
}

impl<'a> Lstm<'a> {
    /// Starting from zeros.
    pub fn new(sequences: &'a Sequences, directions: &'a [LstmWeights<'a>]) -> Self {
        Self { sequences, directions, first_hidden: None, first_cell: None }
    }

    /// The units of one direction, if the settings fit each other and `input`.
    fn checked_units(&self, input: &Tensor) -> Result<usize> {
        let (device, directions) = (input.device(), self.directions.len());
        ensure!((1..=2).contains(&directions), "an LSTM has one or two directions, not {directions}");
        self.sequences.require_rows("the input of an LSTM", input)?;
        let units = self.directions[0].recurrent.columns();
        ensure!(units > 0 && input.columns() > 0, "an LSTM needs at least one input and one unit");
        for weights in self.directions {
            weights.recurrent.require("the recurrent weight of an LSTM", device, (GATES * units, units))?;
            weights.input.require("the input weight of an LSTM", device, (GATES * units, input.columns()))?;
            weights.bias.map_or(Ok(()), |bias| bias.require("the bias of an LSTM", device, (1, GATES * units)))?;
        }
        for state in self.first_hidden.into_iter().chain(self.first_cell) {
            state.require("the first state of an LSTM", device, (self.sequences.count(), directions * units))?;
        }
        Ok(units)
    }
}

/// What [`lstm`] returns, in f32. Each row holds the directions' units side by side.
#[derive(Clone, Debug)]
pub struct LstmOutput {
    /// The hidden state at each token.
    pub hidden: Tensor,
    /// A row for each sequence: the hidden state after its last step, or the first state if it is empty.
    pub last_hidden: Tensor,
    /// The cell state, likewise.
    pub last_cell: Tensor,
}

/// One layer of PyTorch's `nn.LSTM`. `input` has a row for each token, and may be stored in either type.
///
/// ```
/// use xinhuo::ops::{Lstm, LstmWeights, lstm};
/// use xinhuo::{Device, Precision, Sequences, Tape, Tensor};
///
/// let device = Device::cpu(Precision::F32)?;
/// let sequences = Sequences::from_lengths([2, 0, 3])?;
/// let (tokens, inputs, units) = (sequences.tokens(), 6, 10);
/// let (input, recurrent) = (Tensor::zeros(&device, 4 * units, inputs)?, Tensor::zeros(&device, 4 * units, units)?);
/// let directions = [LstmWeights { input: &input, recurrent: &recurrent, bias: None }; 2];
/// let words = Tensor::zeros(&device, tokens, inputs)?;
/// let output = lstm(&mut Tape::inference(), &words, Lstm::new(&sequences, &directions))?;
/// assert_eq!(output.hidden.shape(), (5, 20));
/// assert_eq!(output.last_hidden.shape(), (3, 20));
/// # Ok::<(), xinhuo::Error>(())
/// ```
pub fn lstm(tape: &mut Tape, input: &Tensor, settings: Lstm) -> Result<LstmOutput> {
    let (device, units, sequences) = (input.device(), settings.checked_units(input)?, settings.sequences);
    let first = [settings.first_hidden, settings.first_cell];
    let weights =
        settings.directions.iter().flat_map(|weights| [Some(weights.input), Some(weights.recurrent), weights.bias]);
    let inputs = weights.chain(first).flatten().chain([input]);
    let training = tape.tracks(inputs.clone());

    let directions = settings.directions.iter().map(|weights| Direction::project(tape, input, weights, training));
    let mut layer = Layer { sequences: sequences.clone(), units, directions: directions.collect::<Result<_>>()? };
    let states = |rows| Tensor::unwritten(device, rows, settings.directions.len() * units, DataType::F32);
    let mut outputs = [states(sequences.tokens())?, states(sequences.count())?, states(sequences.count())?];
    let flops = 2 * sequences.tokens() * layer.directions.iter().map(|each| each.weight.count()).sum::<usize>();
    let bytes = layer.directions.iter().map(|each| each.gates.bytes() + each.weight.bytes()).sum::<usize>();
    let bytes = bytes + outputs[0].bytes();
    dispatch!(device, Work::forward("lstm", flops, bytes), forward(&mut layer, first, &mut outputs))?;

    let first = first.map(|state| state.filter(|state| state.gradient().is_some()).cloned());
    let [hidden, last_hidden, last_cell] = tape.record_many(inputs, outputs, move |gradients| {
        let device = layer.directions[0].weight.device().clone();
        let [hidden, cell] = first.each_ref().map(|state| state.as_ref().map(Tensor::unwritten_like).transpose());
        let mut for_first = [hidden?, cell?];
        dispatch!(&device, Work::backward("lstm", flops, bytes), backward(&mut layer, &gradients, &mut for_first))?;
        for (state, gradient) in first.iter().flatten().zip(for_first.into_iter().flatten()) {
            state.add_gradient(gradient)?;
        }
        layer.directions.into_iter().try_for_each(Direction::pass_on_gradients)
    });
    Ok(LstmOutput { hidden, last_hidden, last_cell })
}

/// The recurrence, as the kernels see it.
struct Layer {
    sequences: Sequences,
    units: usize,
    directions: Vec<Direction>,
}

struct Direction {
    /// The recurrent weight.
    weight: Tensor,
    /// `tokens × 4·units`, unshared and used three times over. It starts as the input's share of each
    /// gate's sum. Training turns that into the slope of a state along the sum (of the cell state for
    /// three gates, of the hidden state for the output gate), and then into the sum's gradient.
    gates: Tensor,
    saved: Option<Saved>,
}

/// What else the backward pass needs, stored like the gates. It then has only to multiply and add.
struct Saved {
    /// `tokens × 2·units`: the slope of the hidden state along the cell state, and one less the forget
    /// gate, which keeps its digits in bf16 when the gate is nearly open.
    carries: Tensor,
    /// `tokens × units`: the hidden state that each step started from.
    previous: Tensor,
}

impl Direction {
    fn project(tape: &mut Tape, input: &Tensor, weights: &LstmWeights, training: bool) -> Result<Self> {
        let gates = linear(tape, input, weights.input, weights.bias, Linear { narrow: true, ..Linear::default() })?;
        let units = weights.recurrent.columns();
        let by_token = |columns| Tensor::unwritten(gates.device(), gates.rows(), columns, gates.data_type());
        let saved =
            if training { Some(Saved { carries: by_token(2 * units)?, previous: by_token(units)? }) } else { None };
        Ok(Self { weight: weights.recurrent.clone(), gates, saved })
    }

    /// Once the gates hold their gradient: the projection's own backward pass does the rest.
    fn pass_on_gradients(self) -> Result<()> {
        let Self { weight, gates, saved } = self;
        let previous = saved.expect("a recorded pass saves").previous;
        let bytes = gates.bytes() + previous.bytes() + weight.bytes();
        let work = Work::backward("lstm", 2 * gates.rows() * weight.count(), bytes);
        add_weight_gradient(&weight, &gates, &previous, work)?;
        gates.add_gradient(gates.detached())
    }
}
