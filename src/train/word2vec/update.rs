//! Skip-gram's inner loop: a pair of words, its negatives, and a step down their gradient.

use crate::device::cpu::math::{at_least, ln, sigmoid};
use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, vectorize};
use crate::random::Key;

/// The vectors of one part.
pub(super) type Rows<'a> = Vec<&'a mut [[f32; LANES]]>;

/// A word and one near it, each by its row in its part.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair {
    pub input: u32,
    pub output: u32,
}

/// Draws rows in proportion to their masses, by Walker's alias method.
pub(super) struct Noise {
    /// For each row, the chance in 2³² that it stays, and the row that takes its place otherwise.
    slots: Vec<(u32, u32)>,
}

impl Noise {
    pub fn new(mut masses: Vec<f64>) -> Self {
        let mean = masses.iter().sum::<f64>() / masses.len() as f64;
        let mut slots = Vec::from_iter((0..masses.len() as u32).map(|row| (u32::MAX, row)));
        let (mut light, mut heavy): (Vec<_>, Vec<_>) = (0..masses.len()).partition(|&row| masses[row] < mean);
        while let (Some(row), Some(&giver)) = (light.pop(), heavy.last()) {
            slots[row] = ((masses[row] / mean * 2f64.powi(32)) as u32, giver as u32);
            masses[giver] -= mean - masses[row];
            if masses[giver] < mean {
                light.extend(heavy.pop());
            }
        }
        Self { slots }
    }

    #[inline(always)]
    fn draw(&self, key: Key) -> u32 {
        let row = ((key.bits() >> 32) * self.slots.len() as u64) >> 32;
        let (chance, other) = self.slots[row as usize];
        std::hint::select_unpredictable((key.bits() as u32) < chance, row as u32, other)
    }
}

/// Trains on each pair in turn, with `count` negatives that `key` draws from `noise`. Returns the summed loss.
pub(super) fn train_pairs(
    cpu: &Cpu,
    pairs: &[Pair],
    inputs: &mut Rows,
    outputs: &mut Rows,
    (noise, count, key): (&Noise, usize, Key),
    rate: f32,
) -> f32 {
    let mut change = vec![[0.0; LANES]; inputs[0].len()];
    let (mut targets, mut drawn) = (Vec::with_capacity(count + 1), 0);
    vectorize!(cpu.simd, simd => {
        let mut losses = splat(simd, 0.0);
        for pair in pairs {
            let input = &mut *inputs[pair.input as usize];
            targets.clear();
            targets.push(pair.output);
            for _ in 0..count {
                drawn += 1;
                targets.extend(Some(noise.draw(key.child(drawn))).filter(|&row| row != pair.output));
            }
            change.copy_from_slice(input);
            // The products of up to 16 targets come first, so that none waits for another's update.
            for (batch, targets) in targets.chunks(LANES).enumerate() {
                let mut scores = [0.0; LANES];
                for (score, &row) in scores.iter_mut().zip(targets) {
                    *score = dot(simd, input, outputs[row as usize]);
                }
                let signs = counting(simd, batch * LANES).simd_eq(0).select(splat(simd, 1.0), splat(simd, -1.0));
                let right = sigmoid(Floats::load_array(simd, scores) * signs);
                losses -= inside(simd, 0, targets.len()).select(ln(at_least(right, 1e-30)), splat(simd, 0.0));
                let slopes = ((-right + 1.0) * signs * rate).to_array();
                for (&slope, &row) in slopes.iter().zip(targets) {
                    for ((output, input), change) in outputs[row as usize].iter_mut().zip(&*input).zip(&mut change) {
                        let before = Floats::load_array_ref(simd, output);
                        *change = before.mul_add(slope, Floats::load_array_ref(simd, change)).to_array();
                        *output = Floats::load_array_ref(simd, input).mul_add(slope, before).to_array();
                    }
                }
            }
            input.copy_from_slice(&change);
        }
        losses.reduce_sum()
    })
}

#[inline(always)]
fn dot<S: Simd>(simd: S, left: &[[f32; LANES]], right: &[[f32; LANES]]) -> f32 {
    let mut sum = splat(simd, 0.0);
    for (left, right) in left.iter().zip(right) {
        sum = Floats::load_array_ref(simd, left).mul_add(Floats::load_array_ref(simd, right), sum);
    }
    sum.reduce_sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Backend;
    use crate::{Device, Precision};

    #[test]
    fn noise_follows_its_masses() {
        let (noise, mut counts) = (Noise::new(vec![5.0, 0.0, 1.0, 3.0, 1.0]), [0.0_f32; 5]);
        (0..100_000).for_each(|index| counts[noise.draw(Key::new(index)) as usize] += 1.0);
        for (count, share) in counts.into_iter().zip([0.5, 0.0, 0.1, 0.3, 0.1]) {
            assert!((count / 1e5 - share).abs() < 0.006, "{counts:?}");
        }
    }

    #[test]
    fn a_pair_moves_its_three_vectors_down_the_gradient() {
        let device = Device::cpu(Precision::F32).unwrap();
        let Backend::Cpu(cpu) = device.backend() else { unreachable!() };
        let [mut word, mut near, mut far] = [0.25, 0.125, -0.5].map(|value| [[value; LANES]; 2]);
        let negatives = (&Noise::new(vec![0.0, 1.0]), 1, Key::new(0));
        let (inputs, outputs) = (&mut vec![&mut word[..]], &mut vec![&mut near[..], &mut far[..]]);
        let loss = train_pairs(cpu, &[Pair::default()], inputs, outputs, negatives, 0.1);
        // The products are 1 and -4.
        let [missed, wrong] = [1.0_f32, 4.0].map(|score| 1.0 / (1.0 + score.exp()));
        approx::assert_relative_eq!(loss, -(1.0 - missed).ln() - (1.0 - wrong).ln(), epsilon = 1e-6);
        approx::assert_relative_eq!(word[1][7], 0.25 + 0.1 * (missed * 0.125 + wrong * 0.5), epsilon = 1e-6);
        approx::assert_relative_eq!(near[1][7], 0.125 + 0.1 * missed * 0.25, epsilon = 1e-6);
        approx::assert_relative_eq!(far[0][0], -0.5 - 0.1 * wrong * 0.25, epsilon = 1e-6);
    }
}
