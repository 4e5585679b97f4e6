//! The scalar reference: the textbook's forward and backward messages, as logarithms.

use std::ops::Range;

use super::{AllowedTransitions, GoldPaths, LOWEST_SCORE};
use crate::Sequences;
use crate::ops::reference::{Matrix, Real};

/// Emissions and a [`Crf`](super::Crf) on the host.
#[derive(Clone, Copy)]
pub struct Model<'a, F> {
    /// A row for each token.
    pub emissions: &'a Matrix<F>,
    /// With the start as the last row and the end as the last column.
    pub transitions: &'a Matrix<F>,
    /// The rows of each sequence.
    pub sequences: &'a Sequences,
    /// The transitions that exist.
    pub allowed: Option<&'a AllowedTransitions>,
    /// The tokens that count.
    pub included: Option<&'a [bool]>,
}

fn largest<F: Real>(scores: &[F]) -> F {
    scores.iter().copied().fold(F::min_value(), F::max)
}

fn log_sum<F: Real>(scores: &[F]) -> F {
    let most = largest(scores);
    most + scores.iter().map(|&score| (score - most).exp()).sum::<F>().ln()
}

fn softmax<F: Real>(scores: Vec<F>) -> Vec<F> {
    let most = largest(&scores);
    let sum: F = scores.iter().map(|&score| (score - most).exp()).sum();
    scores.into_iter().map(|score| (score - most).exp() / sum).collect()
}

/// Subtracts the largest score from all, so that long chains keep their digits, and returns it.
fn centre<F: Real>(scores: &mut [F]) -> F {
    let most = largest(scores);
    scores.iter_mut().for_each(|score| *score = *score - most);
    most
}

/// One sequence that is not empty.
struct Chain<'a, F> {
    index: usize,
    rows: Vec<usize>,
    tags: usize,
    /// A row for each step.
    emissions: Vec<Vec<F>>,
    transitions: &'a Matrix<F>,
}

impl<F: Real> Model<'_, F> {
    fn each_chain(&self, mut visit: impl FnMut(&Chain<F>)) {
        let (tags, floor) = (self.emissions.columns, F::of(LOWEST_SCORE));
        let tag = |index: usize| (index < tags).then_some(index as u32);
        let transitions = &self.transitions.map(|from, to, score| {
            let exists = self.allowed.is_none_or(|allowed| allowed.allows(tag(from), tag(to)));
            if exists { score.max(floor) } else { F::neg_infinity() }
        });
        let emissions_of = |&row: &usize| {
            let scores = self.emissions.row(row);
            let most = largest(scores);
            scores.iter().map(|score| (score.max(F::min_value()) - most).max(floor)).collect()
        };
        for (index, rows) in self.sequences.ranges().enumerate() {
            let rows: Vec<_> = rows.filter(|&row| self.included.is_none_or(|included| included[row])).collect();
            if !rows.is_empty() {
                visit(&Chain { index, emissions: rows.iter().map(emissions_of).collect(), rows, tags, transitions });
            }
        }
    }
}

impl<F: Real> Chain<'_, F> {
    fn over_tags(&self, score: impl Fn(usize) -> F) -> Vec<F> {
        (0..self.tags).map(score).collect()
    }

    fn steps(&self) -> Range<usize> {
        0..self.rows.len()
    }

    /// The scores of arriving at `to`, a tag or the end, from each tag of a step with this message.
    fn arrivals(&self, message: &[F], to: usize) -> Vec<F> {
        self.over_tags(|from| message[from] + self.transitions[(from, to)])
    }

    /// For each step and tag, the scores of the paths up to there, combined; and the same for whole paths.
    fn forward_messages(&self, combine: fn(&[F]) -> F) -> (Vec<Vec<F>>, F) {
        let (mut messages, mut total) = (Vec::<Vec<F>>::new(), F::zero());
        for emissions in &self.emissions {
            let mut message = self.over_tags(|to| match messages.last() {
                None => emissions[to] + self.transitions[(self.tags, to)],
                Some(last) => emissions[to] + combine(&self.arrivals(last, to)),
            });
            total += centre(&mut message);
            messages.push(message);
        }
        total += combine(&self.arrivals(&messages[messages.len() - 1], self.tags));
        (messages, total)
    }

    /// For each step and tag, the summed scores of the ways on from there.
    fn backward_messages(&self) -> Vec<Vec<F>> {
        let mut messages = vec![self.over_tags(|from| self.transitions[(from, self.tags)])];
        for emissions in self.emissions[1..].iter().rev() {
            let next = &messages[messages.len() - 1];
            let ways = |from| self.over_tags(|to| self.transitions[(from, to)] + emissions[to] + next[to]);
            let mut message = self.over_tags(|from| log_sum(&ways(from)));
            centre(&mut message);
            messages.push(message);
        }
        messages.reverse();
        messages
    }

    /// Each step's marginals, and how often a path is expected to use each transition.
    fn expectations(&self) -> (Vec<Vec<F>>, Matrix<F>) {
        let (tags, before, after) = (self.tags, self.forward_messages(log_sum).0, self.backward_messages());
        let marginals: Vec<_> =
            self.steps().map(|step| softmax(self.over_tags(|tag| before[step][tag] + after[step][tag]))).collect();
        let mut counts = Matrix::zeros(tags + 1, tags + 1);
        for tag in 0..tags {
            (counts[(tags, tag)], counts[(tag, tags)]) = (marginals[0][tag], marginals[marginals.len() - 1][tag]);
        }
        for step in self.steps().skip(1) {
            let pairs = Matrix::from_fn(tags, tags, |from, to| {
                before[step - 1][from] + self.transitions[(from, to)] + self.emissions[step][to] + after[step][to]
            });
            counts.add_part(0, 0, &Matrix { values: softmax(pairs.values), ..pairs });
        }
        (marginals, counts)
    }

    /// The gold path's weight, and its tags between a start and an end.
    fn gold(&self, gold: GoldPaths) -> (F, Vec<usize>) {
        let weight = F::of(gold.scale) * F::of(gold.weights.map_or(1.0, |weights| weights[self.index]));
        let tags = self.rows.iter().map(|&row| gold.tags[row] as usize);
        (weight, [self.tags].into_iter().chain(tags).chain([self.tags]).collect())
    }
}

/// Each sequence's loss.
pub fn forward<F: Real>(model: Model<F>, gold: GoldPaths) -> Matrix<F> {
    let mut losses = Matrix::zeros(model.sequences.count(), 1);
    model.each_chain(|chain| {
        let (weight, path) = chain.gold(gold);
        let emitted: F = chain.steps().map(|step| chain.emissions[step][path[step + 1]]).sum();
        let moved: F = path.windows(2).map(|pair| chain.transitions[(pair[0], pair[1])]).sum();
        losses[(chain.index, 0)] = weight * (chain.forward_messages(log_sum).1 - emitted - moved);
    });
    losses
}

/// The gradients of the emissions and of the transitions.
pub fn backward<F: Real>(model: Model<F>, gold: GoldPaths, gradient: &Matrix<F>) -> [Matrix<F>; 2] {
    let [mut of_emissions, mut of_transitions] =
        [model.emissions, model.transitions].map(|input| Matrix::zeros(input.rows, input.columns));
    model.each_chain(|chain| {
        let ((weight, path), (marginals, mut counts)) = (chain.gold(gold), chain.expectations());
        let factor = weight * gradient[(chain.index, 0)];
        for (step, &row) in chain.rows.iter().enumerate() {
            for (tag, &marginal) in marginals[step].iter().enumerate() {
                of_emissions[(row, tag)] = factor * (marginal - F::of(u8::from(tag == path[step + 1])));
            }
        }
        path.windows(2).for_each(|pair| counts[(pair[0], pair[1])] += -F::one());
        of_transitions.add_part(0, 0, &counts.map(|_, _, count| factor * count));
    });
    [of_emissions, of_transitions]
}

/// Each token's marginals.
pub fn marginals<F: Real>(model: Model<F>) -> Matrix<F> {
    let mut result = Matrix::zeros(model.emissions.rows, model.emissions.columns);
    model.each_chain(|chain| {
        for (&row, values) in chain.rows.iter().zip(chain.expectations().0) {
            result.add_part(row, 0, &Matrix { rows: 1, columns: chain.tags, values });
        }
    });
    result
}

/// Each token's tag on the best path.
pub fn viterbi<F: Real>(model: Model<F>) -> Vec<Option<u32>> {
    let mut path = vec![None; model.emissions.rows];
    model.each_chain(|chain| {
        let mut next = chain.tags;
        for (&row, message) in chain.rows.iter().zip(chain.forward_messages(largest).0).rev() {
            let scores = chain.arrivals(&message, next);
            next = (0..chain.tags).fold(0, |best, tag| if scores[tag] > scores[best] { tag } else { best });
            path[row] = Some(next as u32);
        }
    });
    path
}
