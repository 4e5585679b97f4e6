//! The scalar reference, with a whole matrix of scores for each head.

use std::ops::Range;

use super::Attention;
use crate::Precision;
use crate::ops::reference::{Matrix, Real};

/// One head of one sequence.
struct Head<F> {
    rows: Range<usize>,
    columns: Range<usize>,
    queries: Matrix<F>,
    keys: Matrix<F>,
    values: Matrix<F>,
    /// The softmax, with a row for each query.
    probabilities: Matrix<F>,
    dropout_factors: Matrix<F>,
}

impl<F: Real> Head<F> {
    fn new(qkv: &Matrix<F>, settings: &Attention, rows: Range<usize>, head: usize, precision: Precision) -> Self {
        let (width, dim) = (qkv.columns / 3, qkv.columns / 3 / settings.heads);
        let columns = head * dim..(head + 1) * dim;
        let [queries, keys, values] =
            [0, width, 2 * width].map(|first| qkv.part(rows.clone(), first + columns.start..first + columns.end));
        let is_visible = |key: usize| settings.visible_keys.as_ref().is_none_or(|visible| visible[rows.start + key]);
        let scores = queries.times_transposed(&keys, precision).map(|_, _, score| score / F::count(dim).sqrt());
        let mut probabilities = Matrix::zeros(rows.len(), rows.len());
        for query in 0..rows.len() {
            let visible = (0..rows.len()).filter(|&key| is_visible(key));
            let most = visible.clone().map(|key| scores[(query, key)]).fold(F::neg_infinity(), F::max);
            let sum: F = visible.clone().map(|key| (scores[(query, key)] - most).exp()).sum();
            visible.for_each(|key| probabilities[(query, key)] = (scores[(query, key)] - most).exp() / sum);
        }
        let dropout_factors =
            scores.map(|query, key, _| F::of(settings.dropout.factor(head * qkv.rows + rows.start + query, key)));
        Self { rows, columns, queries, keys, values, probabilities, dropout_factors }
    }

    fn all(qkv: &Matrix<F>, settings: &Attention, precision: Precision) -> impl Iterator<Item = Self> {
        let heads = move |rows: Range<usize>| (0..settings.heads).map(move |head| (rows.clone(), head));
        settings
            .sequences
            .ranges()
            .flat_map(heads)
            .map(move |(rows, head)| Self::new(qkv, settings, rows, head, precision))
    }

    fn dropped(&self, matrix: &Matrix<F>) -> Matrix<F> {
        matrix.map(|query, key, value| value * self.dropout_factors[(query, key)])
    }
}

/// The output.
pub fn forward<F: Real>(qkv: &Matrix<F>, settings: &Attention, precision: Precision) -> Matrix<F> {
    let mut output = Matrix::zeros(qkv.rows, qkv.columns / 3);
    for head in Head::all(qkv, settings, precision) {
        output.add_part(
            head.rows.start,
            head.columns.start,
            &head.dropped(&head.probabilities).times(&head.values, precision),
        );
    }
    output
}

/// The gradient of `qkv`.
pub fn backward<F: Real>(
    qkv: &Matrix<F>,
    settings: &Attention,
    gradient: &Matrix<F>,
    precision: Precision,
) -> Matrix<F> {
    let mut result = Matrix::zeros(qkv.rows, qkv.columns);
    for head in Head::all(qkv, settings, precision) {
        let gradient = gradient.part(head.rows.clone(), head.columns.clone());
        let of_probabilities = head.dropped(&gradient.times_transposed(&head.values, precision));
        let weighted = of_probabilities.map(|query, key, value| value * head.probabilities[(query, key)]);
        let totals = weighted.transposed().column_sums();
        let of_scores = of_probabilities.map(|query, key, value| {
            head.probabilities[(query, key)] * (value - totals[(0, query)]) / F::count(head.columns.len()).sqrt()
        });
        let parts = [
            of_scores.times(&head.keys, precision),
            of_scores.transposed().times(&head.queries, precision),
            head.dropped(&head.probabilities).transposed().times(&gradient, precision),
        ];
        for (index, part) in parts.iter().enumerate() {
            result.add_part(head.rows.start, index * qkv.columns / 3 + head.columns.start, part);
        }
    }
    result
}
