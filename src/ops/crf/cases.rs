//! The cases of [`crf_loss`], [`crf_marginals`] and [`viterbi`].

use super::reference::{self, Model};
use super::{AllowedTransitions, Crf, GoldPaths, crf_loss, crf_marginals, viterbi};
use crate::error::ensure;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, RAGGED, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Sequences, Tape, Tensor};

/// `spread` is the scores' standard deviation, and `forbidden`, `left_out` and `impossible` are the
/// shares of transitions that do not exist, of tokens that do not count, and of emissions that are -∞.
const DIMENSIONS: &[Dimension] = &[
    Dimension::new("batch", "32", "1 2 5"),
    Dimension::new("length", "128", "1 2 7 30 67"),
    Dimension::new("tags", "32", "1 2 3 9 16 17 32 37 70"),
    RAGGED,
    Dimension::new("spread", "1", "1 30 300"),
    Dimension::new("forbidden", "0", "0 0.3 0.9"),
    Dimension::new("left_out", "0", "0 0.4"),
    Dimension::new("impossible", "0", "0 0.3"),
    Dimension::new("weights", "false", "false true"),
];
/// Those that matter without gold paths.
const DECODING_DIMENSIONS: &[Dimension] = DIMENSIONS.split_last().unwrap().1;
const BENCHMARKS: &[&str] =
    &["batch=32,length=128,tags=3", "batch=32,length=128,tags=32", "batch=32,length=53,tags=25,ragged=true"];

/// Random scores and rules, under which the gold paths stay possible.
struct Batch {
    sequences: Sequences,
    allowed: Option<AllowedTransitions>,
    included: Option<Vec<bool>>,
    gold: Vec<u32>,
}

impl Batch {
    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (sequences, tags, spread) = (shape.sequences(random)?, shape.size("tags")?, shape.get::<f32>("spread")?);
        ensure!((0.0..=1e6).contains(&spread), "spread must be from 0 to 1e6, not {spread}");
        let (forbidden, left_out) = (shape.share("forbidden")?, shape.share("left_out")?);
        let (impossible, tokens) = (shape.share("impossible")?, sequences.tokens());
        // Tag 0 leads anywhere and comes from anywhere, so a path can always go on.
        let allowed = AllowedTransitions::from_fn(tags, |from, to| {
            from == Some(0) || to == Some(0) || random.uniform() >= forbidden
        })?;
        // Sums of multiples of 1/64 are exact, so every float type finds the same best path.
        let score = |value: f32| (value * 64.0).round() / 64.0 * spread;
        let mut emissions = Input::normal("emissions", tokens, tags, random)?.map(score);
        let transitions = Input::normal("transitions", tags + 1, tags + 1, random)?.map(score);

        let included: Vec<_> = (0..tokens).map(|_| random.uniform() >= left_out).collect();
        let mut gold = vec![u32::MAX; tokens];
        for rows in sequences.ranges() {
            let mut next = None;
            let rows: Vec<_> = rows.filter(|&row| included[row]).collect();
            for (step, &row) in rows.iter().enumerate().rev() {
                let tag = Some(random.below(tags) as u32);
                let fits = allowed.allows(tag, next) && (step > 0 || allowed.allows(None, tag));
                next = if fits { tag } else { Some(0) };
                gold[row] = next.unwrap_or_default();
            }
        }
        emissions.values = emissions.values.map(|row, tag, value| {
            if tag as u32 != gold[row] && random.uniform() < impossible { f32::NEG_INFINITY } else { value }
        });
        let (allowed, included) = ((forbidden > 0.0).then_some(allowed), (left_out > 0.0).then_some(included));
        Ok((Self { sequences, allowed, included, gold }, vec![emissions, transitions]))
    }

    fn constant(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        Self::new(shape, random).map(|(batch, inputs)| (batch, inputs.into_iter().map(Input::constant).collect()))
    }

    fn crf<'a>(&'a self, inputs: &'a [Tensor]) -> Crf<'a> {
        Crf {
            allowed: self.allowed.as_ref(),
            included: self.included.as_deref(),
            ..Crf::new(&self.sequences, &inputs[1])
        }
    }

    fn model<'a, F>(&'a self, inputs: &'a [Matrix<F>]) -> Model<'a, F> {
        let (allowed, included) = (self.allowed.as_ref(), self.included.as_deref());
        Model { emissions: &inputs[0], transitions: &inputs[1], sequences: &self.sequences, allowed, included }
    }
}

/// The loss of random paths.
pub struct CrfCase {
    batch: Batch,
    weights: Option<Vec<f32>>,
}

impl CrfCase {
    fn gold(&self) -> GoldPaths<'_> {
        let scale = if self.weights.is_some() { 0.5 } else { 1.0 };
        GoldPaths { tags: &self.batch.gold, scale, weights: self.weights.as_deref() }
    }
}

impl Case for CrfCase {
    const NAME: &'static str = "crf";
    const DIMENSIONS: &'static [Dimension] = DIMENSIONS;
    const BENCHMARKS: &'static [&'static str] = BENCHMARKS;

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (batch, inputs) = Batch::new(shape, random)?;
        let weights = batch.sequences.ranges().map(|_| (random.normal() + 1.0).max(0.0));
        let weights = shape.get::<bool>("weights")?.then_some(weights.collect());
        Ok((Self { batch, weights }, inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![crf_loss(tape, &inputs[0], self.batch.crf(inputs), self.gold())?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(self.batch.model(inputs), self.gold())]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        reference::backward(self.batch.model(inputs), self.gold(), &gradients[0]).into()
    }
}

/// The marginals, or with `BEST_PATH` a column with each token's best tag, which is -1 if it is left out.
pub struct DecodingCase<const BEST_PATH: bool>(Batch);

/// The cases of [`crf_marginals`].
pub type MarginalsCase = DecodingCase<false>;
/// The cases of [`viterbi`].
pub type ViterbiCase = DecodingCase<true>;

fn column<F: Real>(path: &[Option<u32>]) -> Matrix<F> {
    Matrix { rows: path.len(), columns: 1, values: path.iter().map(|tag| tag.map_or(-F::one(), F::of)).collect() }
}

impl<const BEST_PATH: bool> Case for DecodingCase<BEST_PATH> {
    const NAME: &'static str = if BEST_PATH { "viterbi" } else { "crf-marginals" };
    const DIMENSIONS: &'static [Dimension] = DECODING_DIMENSIONS;
    const BENCHMARKS: &'static [&'static str] = BENCHMARKS;

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        Batch::constant(shape, random).map(|(batch, inputs)| (Self(batch), inputs))
    }

    fn run(&self, _: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let (emissions, crf) = (&inputs[0], self.0.crf(inputs));
        Ok(vec![match BEST_PATH {
            true => {
                Tensor::from_slice(emissions.device(), emissions.rows(), 1, &column(&viterbi(emissions, crf)?).values)?
            }
            false => crf_marginals(emissions, crf)?,
        }])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        let model = self.0.model(inputs);
        vec![if BEST_PATH { column(&reference::viterbi(model)) } else { reference::marginals(model) }]
    }

    fn backward<F: Real>(&self, _: &[Matrix<F>], _: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        Vec::new()
    }
}
