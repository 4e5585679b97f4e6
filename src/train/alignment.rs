//! Distribution alignment. Trained on its own answers, a model drifts towards one class unless something holds it.

/// A step's texts say little about a class that few of them have: with this many for each class, half the gap closes.
const TEXTS_PER_CLASS: f64 = 4.0;
/// The most that a logit moves, so that a sure answer stands even if the unlabelled texts' shares are really different.
const LARGEST_SHIFT: f64 = 2.0;
const ROUNDS: usize = 200;
/// Keeps every class's odds above 0.
const LOWEST_SCORE: f64 = -200.0;

/// What to add to each class's logit, so that the rows' mean probabilities at `temperature` come close to `shares`.
pub(super) fn shifts(logits: &[f32], shares: &[f32], temperature: f32) -> Vec<f32> {
    if logits.is_empty() {
        return vec![0.0; shares.len()];
    }
    // Below this the probabilities are as good as hard, and the largest factor would overflow.
    let temperature = f64::from(temperature).max(0.05);
    let odds_of = |row: &[f32]| {
        let best = row.iter().copied().fold(f32::MIN, f32::max);
        Vec::from_iter(row.iter().map(|logit| libm::exp((f64::from(logit - best) / temperature).max(LOWEST_SCORE))))
    };
    let odds = Vec::from_iter(logits.chunks(shares.len()).map(odds_of));
    let mean_with = |factors: &[f64]| {
        let mut mean = vec![0.0; factors.len()];
        for row in &odds {
            let scaled = row.iter().zip(factors).map(|(odds, factor)| odds * factor);
            let total = scaled.clone().sum::<f64>() * odds.len() as f64;
            mean.iter_mut().zip(scaled).for_each(|(mean, odds)| *mean += odds / total);
        }
        mean
    };

    let mut factors = vec![1.0; shares.len()];
    let trust = odds.len() as f64 / (odds.len() as f64 + TEXTS_PER_CLASS * shares.len() as f64);
    let aim = |(mean, &share): (f64, &f32)| mean + trust * (f64::from(share) - mean);
    let aims = Vec::from_iter(mean_with(&factors).into_iter().zip(shares).map(aim));
    let largest = libm::exp(LARGEST_SHIFT / temperature);
    // Iterative proportional fitting.
    for _ in 0..ROUNDS {
        let means = mean_with(&factors);
        for ((factor, mean), aim) in factors.iter_mut().zip(means).zip(&aims) {
            *factor = (*factor * aim / mean).clamp(largest.recip(), largest);
        }
    }
    factors.into_iter().map(|factor| (temperature * libm::log(factor)) as f32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of rows whose second class wins after the shifts, when its lead in each row is given.
    fn second_share(leads: impl Iterator<Item = f32>, shares: [f32; 2]) -> f32 {
        let logits = Vec::from_iter(leads.flat_map(|lead| [0.0, lead]));
        let shifts = shifts(&logits, &shares, 0.5);
        logits.chunks(2).filter(|row| row[1] + shifts[1] > shifts[0]).count() as f32 / (logits.len() / 2) as f32
    }

    #[test]
    fn unsure_answers_move_to_the_shares_and_sure_ones_stand() {
        let spread = || (0..400).map(|row| row as f32 / 40.0 - 5.0);
        for share in [0.3, 0.5, 0.7] {
            assert!((second_share(spread(), [1.0 - share, share]) - share).abs() < 0.02);
        }
        assert_eq!(second_share([5.0, 1e30].into_iter().cycle().take(48), [0.9, 0.1]), 1.0);
    }
}
