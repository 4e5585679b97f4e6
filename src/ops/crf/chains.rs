//! A batch as the kernels see it, checked. A step is a token that is included.

use super::allowed::require_tag_count;
use super::{AllowedTransitions, Crf, GoldPaths};
use crate::error::ensure;
use crate::{DataType, Result, Sequences, Tensor};

pub(super) struct Chains {
    pub(super) tags: usize,
    pub(super) transitions: Tensor,
    pub(super) allowed: Option<AllowedTransitions>,
    pub(super) tokens: Sequences,
    pub(super) steps: Sequences,
    /// Each step's token.
    pub(super) rows: Vec<u32>,
}

impl Chains {
    pub(super) fn new(emissions: &Tensor, crf: Crf) -> Result<Self> {
        let (tokens, tags) = emissions.shape();
        emissions.require_f32("the emissions")?;
        require_tag_count(tags)?;
        crf.sequences.require_rows("the matrix of emissions", emissions)?;
        crf.transitions.require("the matrix of transitions", emissions.device(), (tags + 1, tags + 1))?;
        let ruled = crf.allowed.map_or(tags, AllowedTransitions::tags);
        ensure!(ruled == tags, "the allowed transitions are of {ruled} tags, but the emissions have {tags}");
        let (steps, rows) = match crf.included {
            None => (crf.sequences.clone(), (0..tokens as u32).collect()),
            Some(included) => {
                let flags = included.len();
                ensure!(flags == tokens, "the list of included tokens has {flags} entries for {tokens} tokens");
                let lengths = crf.sequences.ranges().map(|rows| rows.filter(|&row| included[row]).count());
                (Sequences::from_lengths(lengths)?, (0..tokens as u32).filter(|&row| included[row as usize]).collect())
            }
        };
        let (transitions, allowed) = (crf.transitions.clone(), crf.allowed.cloned());
        Ok(Self { tags, transitions, allowed, tokens: crf.sequences.clone(), steps, rows })
    }

    /// Fails unless each sequence has a path of allowed transitions.
    pub(super) fn require_paths(&self) -> Result<()> {
        let Some(allowed) = &self.allowed else { return Ok(()) };
        let has_path = allowed.lengths_with_paths(self.steps.longest());
        for (sequence, length) in self.steps.ranges().map(|steps| steps.len()).enumerate() {
            ensure!(
                has_path[length.min(has_path.len() - 1)],
                "sequence {sequence} cannot be tagged: the allowed transitions make no path of length {length}"
            );
        }
        Ok(())
    }

    /// Room for what the forward recursion leaves for the backward one: `vectors` a step, in whole cache lines.
    pub(super) fn history(&self, vectors: usize) -> Result<Tensor> {
        Tensor::unwritten(
            self.transitions.device(),
            self.rows.len(),
            vectors * self.tags.next_multiple_of(16),
            DataType::F32,
        )
    }

    /// A matrix for a kernel to write each step's row of. Other tokens' rows are zero.
    pub(super) fn by_token(&self) -> Result<Tensor> {
        let (device, tokens) = (self.transitions.device(), self.tokens.tokens());
        match self.rows.len() < tokens {
            true => Tensor::zeros(device, tokens, self.tags),
            false => Tensor::unwritten(device, tokens, self.tags, DataType::F32),
        }
    }

    /// The operations of one recursion over the batch.
    pub(super) fn pass_flops(&self) -> usize {
        2 * self.rows.len() * self.tags * self.tags
    }
}

pub(super) struct GoldSteps {
    /// Each step's tag.
    pub(super) tags: Vec<u32>,
    /// Each sequence's weight, times the scale.
    pub(super) weights: Vec<f32>,
}

impl GoldSteps {
    pub(super) fn new(chains: &Chains, gold: GoldPaths) -> Result<Self> {
        let (tokens, sequences, tag_count) = (chains.tokens.tokens(), chains.tokens.count(), chains.tags);
        ensure!(gold.tags.len() == tokens, "{} tags were given for {tokens} tokens", gold.tags.len());
        let weights = gold.weights.map_or_else(|| vec![1.0; sequences], <[f32]>::to_vec);
        ensure!(weights.len() == sequences, "{} weights were given for {sequences} sequences", weights.len());
        let tags: Vec<u32> = chains.rows.iter().map(|&row| gold.tags[row as usize]).collect();

        for (sequence, (steps, rows)) in chains.steps.ranges().zip(chains.tokens.ranges()).enumerate() {
            let place = |step: usize| format!("sequence {sequence}, token {}", chains.rows[step] as usize - rows.start);
            for step in steps.clone() {
                let tag = tags[step];
                ensure!((tag as usize) < tag_count, "{}: the tag {tag} is not one of {tag_count} tags", place(step));
                let Some(allowed) = &chains.allowed else { continue };
                if step == steps.start {
                    ensure!(allowed.allows(None, Some(tag)), "{}: no path may start with tag {tag}", place(step));
                } else {
                    let last = tags[step - 1];
                    ensure!(allowed.allows(Some(last), Some(tag)), "{}: tag {tag} may not follow {last}", place(step));
                }
                let may_end = step + 1 < steps.end || allowed.allows(Some(tag), None);
                ensure!(may_end, "{}: no path may end with tag {tag}", place(step));
            }
        }
        Ok(Self { tags, weights: weights.into_iter().map(|weight| weight * gold.scale).collect() })
    }
}
