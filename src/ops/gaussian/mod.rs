//! A draw from a normal distribution that gradients can pass through, and that distribution's distance from N(0, 1).

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{Result, Tape, Tensor};

/// A larger log-variance counts as this one in the exponentials, which so stay finite.
pub const HIGHEST_LOG_VARIANCE: f32 = 80.0;

/// For each element, the draw `mean + σ · noise` and `KL(N(mean, σ²) ‖ N(0, 1))`, in that order.
/// All three inputs are f32 and of one shape, and the noise is a constant.
pub fn gaussian(tape: &mut Tape, mean: &Tensor, log_variance: &Tensor, noise: &Tensor) -> Result<[Tensor; 2]> {
    for (role, input) in [("a mean", mean), ("a log-variance", log_variance), ("the noise", noise)] {
        input.require(role, mean.device(), mean.shape())?;
    }
    ensure!(!tape.tracks([noise]), "no gradient flows into the noise; pass it `detached()`");
    let inputs = [mean, log_variance, noise].map(Tensor::clone);
    let mut outputs = [mean.unwritten_like()?, mean.unwritten_like()?];
    let work = Work::forward("gaussian", 10 * mean.count(), 5 * mean.bytes());
    dispatch!(mean.device(), work, forward(&inputs, &mut outputs))?;

    Ok(tape.record_many([mean, log_variance], outputs, move |gradients| {
        let [mean, log_variance, _] = &inputs;
        let zeros = || Tensor::zeros(mean.device(), mean.rows(), mean.columns());
        let [of_draws, of_divergences] = gradients.map(|gradient| gradient.map_or_else(zeros, Ok));
        let (gradients, mut results) = ([of_draws?, of_divergences?], [mean.unwritten_like()?, mean.unwritten_like()?]);
        let work = Work::backward("gaussian", 12 * mean.count(), 7 * mean.bytes());
        dispatch!(mean.device(), work, backward(&inputs, &gradients, &mut results))?;
        [mean, log_variance].into_iter().zip(results).try_for_each(|(input, result)| input.add_gradient(result))
    }))
}
