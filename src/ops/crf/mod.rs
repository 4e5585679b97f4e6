//! A linear-chain conditional random field on packed sequences: its loss, marginals and best paths.

mod allowed;
pub mod cases;
mod chains;
mod cpu;
mod cuda;
pub mod reference;

pub use allowed::AllowedTransitions;
use chains::{Chains, GoldSteps};

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{DataType, Result, Sequences, Tape, Tensor};

/// The largest tag set. BIOES with 255 kinds of span fits.
pub const MOST_TAGS: usize = 1024;

/// An emission counts as at most this far below its token's best, and a transition as at least this.
/// So a score of -∞ has probability 0 and still gives a finite loss, and a row of them is uniform.
pub const LOWEST_SCORE: f32 = -1e6;

/// A CRF over a batch. A path's score is the sum of its emissions and its transitions.
#[derive(Clone, Copy, Debug)]
pub struct Crf<'a> {
    /// Each sequence is a chain of its own.
    pub sequences: &'a Sequences,
    /// `(tags + 1) × (tags + 1)` scores, from the row's tag to the column's. The last row scores a
    /// path's first tag and the last column its last tag; the corner is not used.
    pub transitions: &'a Tensor,
    /// Paths that use any other transition do not exist.
    pub allowed: Option<&'a AllowedTransitions>,
    /// For each token, whether it is part of its chain. The neighbours of one that is not are adjacent.
    pub included: Option<&'a [bool]>,
}

impl<'a> Crf<'a> {
    /// With every transition allowed and every token included.
    pub fn new(sequences: &'a Sequences, transitions: &'a Tensor) -> Self {
        Self { sequences, transitions, allowed: None, included: None }
    }
}

/// The right paths of a batch, and how much each counts.
#[derive(Clone, Copy, Debug)]
pub struct GoldPaths<'a> {
    /// A tag for each token. That of a token which is left out is not read.
    pub tags: &'a [u32],
    /// Multiplies every sequence's loss; `1 / sequences` makes their sum the mean.
    pub scale: f32,
    /// A further factor for each sequence.
    pub weights: Option<&'a [f32]>,
}

impl<'a> GoldPaths<'a> {
    /// With each weight 1.
    pub fn new(tags: &'a [u32]) -> Self {
        Self { tags, scale: 1.0, weights: None }
    }
}

/// One column with each sequence's `weight · -ln P(gold path)`, which is 0 for an empty one.
/// [`Tape::backward`] sums it. `emissions` has a row for each token and a column for each tag.
///
/// ```
/// use xinhuo::ops::{self, Crf, GoldPaths};
/// use xinhuo::{Device, Precision, Sequences, Tape, Tensor};
///
/// let device = Device::cpu(Precision::F32)?;
/// let emissions = Tensor::from_slice(&device, 2, 2, &[9.0, 0.0, 0.0, 9.0])?;
/// let (sequences, transitions) = (Sequences::from_lengths([2])?, Tensor::zeros(&device, 3, 3)?);
/// let crf = Crf::new(&sequences, &transitions);
/// let losses = ops::crf_loss(&mut Tape::inference(), &emissions, crf, GoldPaths::new(&[0, 1]))?;
/// assert!(losses.values()?[0] < 0.001);
/// assert_eq!(ops::viterbi(&emissions, crf)?, [Some(0), Some(1)]);
/// # Ok::<(), xinhuo::Error>(())
/// ```
pub fn crf_loss(tape: &mut Tape, emissions: &Tensor, crf: Crf, gold: GoldPaths) -> Result<Tensor> {
    let chains = Chains::new(emissions, crf)?;
    let gold = GoldSteps::new(&chains, gold)?;
    let mut losses = Tensor::unwritten(emissions.device(), crf.sequences.count(), 1, DataType::F32)?;
    let bytes = emissions.bytes();
    let work = Work::forward("crf", chains.pass_flops(), bytes);
    let history = dispatch!(emissions.device(), work, forward(emissions, &chains, &gold, &mut losses))?;

    let target = emissions.gradient().cloned();
    Ok(tape.record([emissions, crf.transitions], losses, move |gradient| {
        let (mut slopes, mut counts) = (chains.by_token()?, chains.transitions.unwritten_like()?);
        let work = Work::backward("crf", 2 * chains.pass_flops(), 2 * bytes);
        dispatch!(gradient.device(), work, backward(&chains, &gold, &history, &gradient, [&mut slopes, &mut counts]))?;
        chains.transitions.add_gradient(counts)?;
        target.map_or(Ok(()), |target| target.add(slopes))
    }))
}

/// The probability of each tag at each token, over all paths. A token that is left out has zeros.
/// The result is a constant: no gradient flows through it.
pub fn crf_marginals(emissions: &Tensor, crf: Crf) -> Result<Tensor> {
    let chains = Chains::new(emissions, crf)?;
    chains.require_paths()?;
    let mut result = chains.by_token()?;
    let work = Work::forward("crf-marginals", 2 * chains.pass_flops(), 2 * emissions.bytes());
    dispatch!(emissions.device(), work, marginals(emissions, &chains, &mut result))?;
    Ok(result)
}

/// Each token's tag on its sequence's best path, and `None` for a token that is left out.
/// Among equal paths, the lower tag wins at the last token where they differ.
pub fn viterbi(emissions: &Tensor, crf: Crf) -> Result<Vec<Option<u32>>> {
    let chains = Chains::new(emissions, crf)?;
    chains.require_paths()?;
    // Each step's tag, or NaN where the sequence's scores hold one.
    let mut paths = Tensor::unwritten(emissions.device(), chains.rows.len(), 1, DataType::F32)?;
    let work = Work::forward("viterbi", chains.pass_flops(), emissions.bytes());
    dispatch!(emissions.device(), work, best_paths(emissions, &chains, &mut paths))?;

    let mut tags = vec![None; emissions.rows()];
    for (&row, &tag) in chains.rows.iter().zip(paths.values()?.iter()) {
        ensure!(!tag.is_nan(), "the sequence of token {row} has no best path: one of its scores is NaN or +∞");
        tags[row as usize] = Some(tag as u32);
    }
    Ok(tags)
}
