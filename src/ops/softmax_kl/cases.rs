//! The cases of [`softmax_kl`](super::softmax_kl()).

use super::{SoftmaxKl, Target, reference, softmax_kl};
use crate::Error;
use crate::ops::case::{Case, Input};
use crate::ops::reference::{Matrix, Real};
use crate::ops::shape::{Dimension, Shape};
use crate::random::Stream;
use crate::{Precision, Result, Tape, Tensor};

/// The loss of random logits. With `impossible=true`, every third class has logit -∞ and is no target.
pub struct SoftmaxKlCase {
    target: TargetKind,
    weights: Option<Vec<f32>>,
    settings: SoftmaxKl<'static>,
}

enum TargetKind {
    Labels(Vec<u32>),
    Probabilities,
    Logits,
}

impl SoftmaxKlCase {
    fn settings(&self) -> SoftmaxKl<'_> {
        SoftmaxKl { weights: self.weights.as_deref(), ..self.settings }
    }

    fn target<'a, F>(&'a self, inputs: &'a [Matrix<F>]) -> reference::Target<'a, F> {
        match &self.target {
            TargetKind::Labels(labels) => reference::Target::Labels(labels),
            TargetKind::Probabilities => reference::Target::Probabilities(&inputs[1]),
            TargetKind::Logits => reference::Target::Logits(&inputs[1]),
        }
    }
}

impl Case for SoftmaxKlCase {
    const NAME: &'static str = "softmax-kl";
    const DIMENSIONS: &'static [Dimension] = &[
        Dimension::new("rows", "2048", "1 2 7 17 67"),
        Dimension::new("classes", "21128", "1 2 4 13 24 25 32 33 257 2053 8196 22531"),
        Dimension::new("target", "logits", "labels logits probabilities"),
        Dimension::new("weights", "false", "false true"),
        Dimension::new("temperature", "1", "1 2.5"),
        Dimension::new("target_temperature", "1", "1 0.5 0"),
        Dimension::new("threshold", "0", "0 0.6"),
        Dimension::new("impossible", "false", "false true"),
    ];
    const BENCHMARKS: &'static [&'static str] =
        &["rows=256,classes=4", "rows=2048,classes=21128", "rows=2048,classes=21128,target=labels"];

    fn new(shape: &Shape, random: &mut Stream) -> Result<(Self, Vec<Input>)> {
        let (rows, classes, impossible) =
            (shape.size("rows")?, shape.size("classes")?, shape.get::<bool>("impossible")?);
        let is_impossible = |class: usize| impossible && class % 3 == 1;
        let logits = |name, random: &mut Stream| {
            let input = Input::normal(name, rows, classes, random)?;
            let values =
                input.values.map(|_, class, value| if is_impossible(class) { f32::NEG_INFINITY } else { 3.0 * value });
            Ok::<_, Error>(Input { values, ..input })
        };
        let mut inputs = vec![logits("logits", random)?];
        let target = match shape.get::<String>("target")?.as_str() {
            "labels" => {
                let labels = (0..rows).map(|_| random.below(classes));
                TargetKind::Labels(labels.map(|class| (class - usize::from(is_impossible(class))) as u32).collect())
            }
            "logits" => {
                inputs.push(logits("target", random)?.constant());
                TargetKind::Logits
            }
            "probabilities" => {
                inputs.push(logits("target", random)?.constant().map(|logit| logit.exp() / classes as f32));
                TargetKind::Probabilities
            }
            other => {
                return Err(Error::Invalid(format!("target must be labels, logits or probabilities, not '{other}'")));
            }
        };
        let weights =
            shape.get::<bool>("weights")?.then(|| (0..rows).map(|_| (random.normal() + 1.0).max(0.0)).collect());
        let settings = SoftmaxKl {
            scale: if weights.is_some() { 0.5 } else { 1.0 },
            weights: None,
            temperature: shape.get("temperature")?,
            target_temperature: shape.get("target_temperature")?,
            threshold: shape.get("threshold")?,
        };
        Ok((Self { target, weights, settings }, inputs))
    }

    fn run(&self, tape: &mut Tape, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let target = match &self.target {
            TargetKind::Labels(labels) => Target::Labels(labels),
            TargetKind::Probabilities => Target::Probabilities(&inputs[1]),
            TargetKind::Logits => Target::Logits(&inputs[1]),
        };
        Ok(vec![softmax_kl(tape, &inputs[0], target, self.settings())?])
    }

    fn forward<F: Real>(&self, inputs: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::forward(&inputs[0], self.target(inputs), self.settings())]
    }

    fn backward<F: Real>(&self, inputs: &[Matrix<F>], gradients: &[Matrix<F>], _: Precision) -> Vec<Matrix<F>> {
        vec![reference::backward(&inputs[0], self.target(inputs), self.settings(), &gradients[0])]
    }
}
