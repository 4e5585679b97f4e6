//! A linear layer and its cross-entropy, a chunk of rows at a time, so that the logits of a whole batch
//! over a vocabulary never exist. It is made of other ops, and so runs wherever they do.

pub mod cases;

use super::softmax_kl::{scale_rows, validate};
use super::{SoftmaxKl, Target, add, embedding, linear, mean_pool, softmax_kl};
use crate::{Result, Sequences, Tape, Tensor};

/// The most logits that exist at once. In smaller chunks, reading the weight would cost as much as using it.
const CHUNK_LOGITS: usize = 1 << 24;
const FEWEST_CPU_ROWS: usize = 256;

/// The sum over all rows of [`softmax_kl()`] of [`linear()`], as a 1 × 1 tensor. The input is f32.
pub fn linear_loss(
    tape: &mut Tape,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    labels: &[u32],
    settings: SoftmaxKl,
) -> Result<Tensor> {
    let inputs = Vec::from_iter([input, weight].into_iter().chain(bias).cloned());
    Ok(in_chunks(tape, &inputs, labels, settings, chunk_rows(weight))?.0)
}

/// [`linear_loss`], and each row's part of it on the host, for which a GPU is waited.
pub fn linear_loss_by_row(
    tape: &mut Tape,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    labels: &[u32],
    settings: SoftmaxKl,
) -> Result<(Tensor, Vec<f32>)> {
    let inputs = Vec::from_iter([input, weight].into_iter().chain(bias).cloned());
    let (total, chunks) = in_chunks(tape, &inputs, labels, settings, chunk_rows(weight))?;
    Ok((total, chunks.iter().map(Tensor::values).collect::<Result<Vec<_>>>()?.concat()))
}

fn chunk_rows(weight: &Tensor) -> usize {
    // A narrow layer does so little for each logit that a CPU would wait for memory, unless the chunk fits its caches.
    let cached = if weight.device().gpu().is_some() { usize::MAX } else { FEWEST_CPU_ROWS.max(2 * weight.columns()) };
    (CHUNK_LOGITS / weight.rows().max(1)).clamp(1, cached)
}

/// `inputs` are the input, the weight and perhaps the bias. Returns the total, and the losses of each chunk's rows.
fn in_chunks(
    tape: &mut Tape,
    inputs: &[Tensor],
    labels: &[u32],
    settings: SoftmaxKl,
    chunk_rows: usize,
) -> Result<(Tensor, Vec<Tensor>)> {
    let (device, rows) = (inputs[0].device(), inputs[0].rows());
    inputs[0].require_f32("the input of a linear loss")?;
    validate(tape, (rows, inputs[1].rows()), device, Target::Labels(labels), settings)?;

    // Each chunk's backward pass runs at once, into stand-ins that hold the gradients until the tape asks.
    let stand_ins: Vec<_> = inputs
        .iter()
        .map(|input| if tape.tracks([input]) { input.detached().tracked() } else { input.detached() })
        .collect();
    let (mut total, mut chunks) = (Tensor::zeros(device, 1, 1)?, Vec::new());
    for first in (0..rows).step_by(chunk_rows) {
        let chunk = first..rows.min(first + chunk_rows);
        let mut inner = Tape::recording();
        let ids: Vec<_> = chunk.clone().map(|row| row as u32).collect();
        let input = embedding(&mut inner, &[(&stand_ins[0], &ids)])?;
        let logits = linear(&mut inner, &input, &stand_ins[1], stand_ins.get(2), Default::default())?;
        let weights = settings.weights.map(|weights| &weights[chunk.clone()]);
        let losses =
            softmax_kl(&mut inner, &logits, Target::Labels(&labels[chunk]), SoftmaxKl { weights, ..settings })?;
        drop(logits);
        if losses.gradient().is_some() {
            inner.backward(&losses)?;
        }
        total = add(&mut Tape::inference(), &total, &sum(&losses)?)?;
        chunks.push(losses);
    }

    let pairs: Vec<_> = (inputs.iter().zip(stand_ins))
        .filter_map(|(input, stand_in)| Some((input.gradient()?.clone(), stand_in.gradient()?.take()?)))
        .collect();
    let total = tape.record(inputs, total, move |factor| {
        pairs.into_iter().try_for_each(|(target, mut gradient)| {
            let factors = embedding(&mut Tape::inference(), &[(&factor, &vec![0; gradient.rows()])])?;
            scale_rows(&mut gradient, &factors)?;
            target.add(gradient)
        })
    });
    Ok((total, chunks))
}

/// The sum of one column, on its device.
fn sum(column: &Tensor) -> Result<Tensor> {
    let mut mean = mean_pool(&mut Tape::inference(), column, &Sequences::from_lengths([column.rows()])?)?;
    scale_rows(&mut mean, &Tensor::from_slice(column.device(), 1, 1, &[column.rows() as f32])?)?;
    Ok(mean)
}
