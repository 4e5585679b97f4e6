//! The reference is thousands of times slower than a kernel, so a benchmark is checked on a smaller case.

use crate::ops::case::Op;
use crate::ops::limits::require_checkable;
use crate::ops::shape::Shape;
use crate::{Device, Result, Tape};

/// About a second of the reference's time, in forward FLOPs.
const BUDGET: usize = 200_000_000;
/// What the reference spends on one value of an input, in those FLOPs.
const COST_PER_VALUE: usize = 60;

/// `shape`, with its first sizes cut until the reference is quick. An op lists its outer sizes first, so
/// the inner ones, which choose the tiles, stay as long as they can. Switches always stay.
pub(super) fn cut_down(op: &Op, device: &Device, shape: &Shape) -> Result<Shape> {
    let (mut shape, mut cost) = (shape.clone(), cost_of(op, device, shape)?);
    for dimension in op.dimensions {
        while cost > BUDGET || require_checkable(op.name, &shape).is_err() {
            let Some(size) = shape.get::<usize>(dimension.name).ok().filter(|&size| size > 2) else { break };
            // Cost may grow with a size's square, so a step that seems to overshoot goes only part of the way.
            let smaller = (size / cost.div_ceil(BUDGET).clamp(2, 8)).max(2);
            let candidate = shape.clone().with(&format!("{}={smaller}", dimension.name))?;
            match cost_of(op, device, &candidate) {
                Ok(less) if less < cost - cost / 8 => (shape, cost) = (candidate, less),
                _ => break,
            }
        }
    }
    Ok(shape)
}

fn cost_of(op: &Op, device: &Device, shape: &Shape) -> Result<usize> {
    let trial = op.trial(shape, 0)?;
    let (_, events) = device.record(|| trial.run(&mut Tape::inference(), &trial.tensors(device)?))?;
    let values: usize = trial.inputs.iter().map(|input| input.values.values.len()).sum();
    Ok(COST_PER_VALUE * values + events.iter().map(|event| event.work.flops).sum::<usize>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Precision;

    #[test]
    fn outer_sizes_go_first_and_switches_stay() {
        let device = Device::cpu(Precision::F32).unwrap();
        let cut = |name, shape| {
            let op = Op::named(name).unwrap();
            let parse = |text| Shape::parse(op.dimensions, text).unwrap();
            (cut_down(op, &device, &parse(shape)).unwrap(), parse(shape))
        };
        let (small, asked) = cut("attention", "batch=2,length=16");
        assert_eq!(small, asked);
        let (small, asked) = cut("attention", "batch=8,length=128,dropout=0.1");
        assert_eq!(small, asked.with("batch=2").unwrap());
    }
}
