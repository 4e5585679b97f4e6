//! How the learning rate changes over a run.

/// A linear rise to the peak rate, then a linear fall towards zero. No step has a rate of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The steps before the peak.
    pub warm_up_steps: usize,
    /// The steps of the whole run.
    pub total_steps: usize,
}

impl Schedule {
    /// The share of the peak rate at a step, counted from 0.
    pub fn factor(&self, step: usize) -> f32 {
        if step < self.warm_up_steps {
            (step + 1) as f32 / (self.warm_up_steps + 1) as f32
        } else {
            self.total_steps.saturating_sub(step) as f32
                / self.total_steps.saturating_sub(self.warm_up_steps).max(1) as f32
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rises_then_falls_and_wastes_no_step() {
        let schedule = Schedule { warm_up_steps: 3, total_steps: 7 };
        assert_eq!([0, 1, 2, 3, 4, 5, 6].map(|step| schedule.factor(step)), [0.25, 0.5, 0.75, 1.0, 0.75, 0.5, 0.25]);
        assert_eq!(Schedule { warm_up_steps: 0, total_steps: 1 }.factor(0), 1.0);
    }
}
