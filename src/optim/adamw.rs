//! AdamW over groups of parameters, with state that can be saved.

use crate::error::ensure;
use crate::nn::{Layout, NamedParameter, Parameters, TensorFile, TensorWriter};
use crate::{Device, Result, Tensor, ops};

/// Parameters that share their rates.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    /// The parameters.
    pub parameters: &'a Parameters,
    /// Their peak learning rate.
    pub learning_rate: f32,
    /// The weight decay of their matrices. Biases and gains have none.
    pub weight_decay: f32,
}

impl<'a> Group<'a> {
    /// With the usual weight decay, 0.01.
    pub fn new(parameters: &'a Parameters, learning_rate: f32) -> Self {
        Self { parameters, learning_rate, weight_decay: 0.01 }
    }
}

/// AdamW, with the gradients of all groups clipped together.
pub struct AdamW {
    device: Device,
    settings: ops::AdamW,
    slots: Vec<Slot>,
}

struct Slot {
    named: NamedParameter,
    learning_rate: f32,
    weight_decay: f32,
    mean: Tensor,
    square: Tensor,
    steps: u64,
}

impl AdamW {
    /// An optimiser that has made no step.
    pub fn new(device: &Device, groups: &[Group], settings: ops::AdamW) -> Result<Self> {
        let mut slots: Vec<Slot> = Vec::new();
        for group in groups {
            for named in group.parameters.iter() {
                // Two such would collide in a saved state, and a step would lock one parameter twice.
                let is_new = slots.iter().all(|slot| slot.named.layout.names != named.layout.names);
                ensure!(is_new, "the optimiser was given {} twice", named.layout.names.join(", "));
                let (rows, columns) = named.parameter.tensor().shape();
                slots.push(Slot {
                    named: named.clone(),
                    learning_rate: group.learning_rate,
                    weight_decay: if named.layout.shape.len() > 1 { group.weight_decay } else { 0.0 },
                    mean: Tensor::zeros(device, rows, columns)?,
                    square: Tensor::zeros(device, rows, columns)?,
                    steps: 0,
                });
            }
        }
        Ok(Self { device: device.clone(), settings, slots })
    }

    /// Takes the parameters' gradients and updates those that have one, at `rate_factor` times their peak rates.
    /// Returns the gradients' norm before clipping. If that is not finite, nothing has changed.
    pub fn step(&mut self, rate_factor: f32) -> Result<f32> {
        let mut reached = Vec::new();
        for Slot { named, learning_rate, weight_decay, mean, square, steps } in &mut self.slots {
            if let Some(gradient) = named.parameter.take_gradient() {
                let rates = (*learning_rate * rate_factor, *weight_decay);
                reached.push((named.parameter.lock(), gradient, mean, square, rates, steps));
            }
        }
        let updates = reached.iter_mut().map(|(value, gradient, mean, square, rates, steps)| {
            let (learning_rate, weight_decay) = *rates;
            ops::Update { value, gradient, mean, square, learning_rate, weight_decay, step: **steps + 1 }
        });
        let norm = ops::adamw(&self.device, &mut Vec::from_iter(updates), self.settings)?;
        reached.into_iter().for_each(|(.., steps)| *steps += u64::from(norm.is_finite()));
        Ok(norm)
    }

    /// Adds the moments and step counts to a file.
    pub fn save_state(&self, writer: &mut TensorWriter) -> Result<()> {
        for slot in &self.slots {
            writer.add(slot.named.layout.under("adamw.mean"), slot.mean.clone());
            writer.add(slot.named.layout.under("adamw.square"), slot.square.clone());
        }
        // f32 is exact up to 16 million steps, long after the count has ceased to matter.
        let steps = Vec::from_iter(self.slots.iter().map(|slot| slot.steps as f32));
        writer.add(self.steps_layout(), Tensor::from_slice(&self.device, 1, steps.len(), &steps)?);
        Ok(())
    }

    /// Reads what [`save_state`](Self::save_state) wrote for the same groups.
    pub fn restore_state(&mut self, file: &TensorFile) -> Result<()> {
        let steps = file.read(&self.device, &self.steps_layout())?;
        for (slot, &steps) in self.slots.iter_mut().zip(steps.values()?.iter()) {
            slot.mean = file.read(&self.device, &slot.named.layout.under("adamw.mean"))?;
            slot.square = file.read(&self.device, &slot.named.layout.under("adamw.square"))?;
            slot.steps = steps as u64;
        }
        Ok(())
    }

    fn steps_layout(&self) -> Layout {
        Layout { names: vec!["adamw.steps".into()], shape: vec![self.slots.len()] }
    }
}
