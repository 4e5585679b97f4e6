//! Reverse-mode differentiation: a list of closures, each of which runs once, last first.

use crate::error::ensure;
use crate::random::{DropoutMask, Key, Stream};
use crate::{Result, Tensor};

type Step = Box<dyn FnOnce() -> Result<()> + Send>;

/// Remembers the ops of a forward pass, and hands out its dropout masks.
///
/// ```
/// use xinhuo::{Device, Precision, Tape, Tensor, ops};
///
/// let device = Device::cpu(Precision::F32)?;
/// let input = Tensor::from_slice(&device, 1, 2, &[3.0, 4.0])?;
/// let weight = Tensor::from_slice(&device, 1, 2, &[0.5, 2.0])?.tracked();
/// let mut tape = Tape::recording();
/// let output = ops::linear(&mut tape, &input, &weight, None, Default::default())?;
/// assert_eq!(*output.values()?, [9.5]);
/// tape.backward(&output)?;
/// assert_eq!(*weight.gradient().unwrap().take().unwrap().values()?, [3.0, 4.0]);
/// # Ok::<(), xinhuo::Error>(())
/// ```
pub struct Tape {
    steps: Option<Vec<Step>>,
    dropout_keys: Option<Stream>,
}

impl Tape {
    /// Saves nothing and drops nothing.
    pub fn inference() -> Self {
        Self { steps: None, dropout_keys: None }
    }

    /// Records for a backward pass, with dropout off.
    pub fn recording() -> Self {
        Self { steps: Some(Vec::new()), dropout_keys: None }
    }

    /// Records for a backward pass, with dropout masks drawn from `key`.
    pub fn training(key: Key) -> Self {
        Self { steps: Some(Vec::new()), dropout_keys: Some(key.stream()) }
    }

    /// The next dropout mask. It keeps everything unless the tape is for training.
    pub fn dropout_mask(&mut self, rate: f32) -> Result<DropoutMask> {
        self.dropout_keys.as_mut().map_or(Ok(DropoutMask::NONE), |keys| DropoutMask::new(keys.key(), rate))
    }

    /// Whether an op with these inputs will have a backward pass, and so must save what that needs.
    pub fn tracks<'a>(&self, inputs: impl IntoIterator<Item = &'a Tensor>) -> bool {
        self.steps.is_some() && inputs.into_iter().any(|input| input.gradient().is_some())
    }

    /// Records an op and returns its output, tracked if the tape [`tracks`](Self::tracks) the inputs.
    /// `backward` gets the output's gradient, and must [add](crate::Gradient::add) to each tracked input's.
    pub fn record<'a>(
        &mut self,
        inputs: impl IntoIterator<Item = &'a Tensor>,
        output: Tensor,
        backward: impl FnOnce(Tensor) -> Result<()> + Send + 'static,
    ) -> Tensor {
        let [output] = self.record_many(inputs, [output], |[gradient]| gradient.map_or(Ok(()), backward));
        output
    }

    /// [`record`](Self::record) for several outputs. `backward` runs if any of them has a gradient.
    pub fn record_many<'a, const N: usize>(
        &mut self,
        inputs: impl IntoIterator<Item = &'a Tensor>,
        outputs: [Tensor; N],
        backward: impl FnOnce([Option<Tensor>; N]) -> Result<()> + Send + 'static,
    ) -> [Tensor; N] {
        let tracked = self.tracks(inputs);
        let Some(steps) = self.steps.as_mut().filter(|_| tracked) else {
            return outputs.map(|output| output.detached());
        };
        let outputs = outputs.map(Tensor::tracked);
        let slots = outputs.each_ref().map(|output| output.gradient().cloned());
        steps.push(Box::new(move || {
            let gradients = slots.map(|slot| slot?.take());
            if gradients.iter().any(Option::is_some) { backward(gradients) } else { Ok(()) }
        }));
        outputs
    }

    /// Adds the gradient of the sum of `loss`'s elements to each tracked tensor that it came from.
    pub fn backward(self, loss: &Tensor) -> Result<()> {
        let ones = Tensor::filled_by(loss.device(), loss.rows(), loss.columns(), |all| all.fill(1.0))?;
        self.backward_from([(loss, ones)])
    }

    /// Runs the backward pass from several outputs, each with its gradient.
    pub fn backward_from<'a>(self, seeds: impl IntoIterator<Item = (&'a Tensor, Tensor)>) -> Result<()> {
        ensure!(self.steps.is_some(), "a tape for inference has no backward pass");
        for (output, mut seed) in seeds {
            ensure!(
                seed.device() == output.device() && seed.shape() == output.shape(),
                "{seed:?} is no gradient of {output:?}"
            );
            if seed.data_type() != output.data_type() {
                seed = seed.converted(output.data_type())?;
            }
            let earlier = output.gradient().map(|gradient| gradient.slot().replace(seed));
            ensure!(earlier.is_some(), "no tracked tensor leads to this output, so it has no gradient");
            ensure!(matches!(earlier, Some(None)), "an output can start a backward pass only once");
        }
        self.steps.into_iter().flatten().rev().try_for_each(|step| step())
    }
}
