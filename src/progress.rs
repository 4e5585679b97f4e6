//! Showing how long work is going: a bar on a terminal, and a line now and then anywhere else.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Progress {
    bar: ProgressBar,
    shown: bool,
    total_steps: usize,
    last_line: Instant,
}

impl Progress {
    pub fn new(total_steps: usize, shown: bool) -> Self {
        let bar = if shown { ProgressBar::new(total_steps as u64) } else { ProgressBar::hidden() };
        let style = ProgressStyle::with_template("{wide_bar} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, shown, total_steps, last_line: Instant::now() }
    }

    /// Shows `status`, and the time that the steps after `step` will take.
    pub fn update(&mut self, step: usize, status: &str, seconds_per_step: f64) {
        let left = Duration::try_from_secs_f64(seconds_per_step * (self.total_steps - step) as f64).unwrap_or_default();
        let line = format!("{status}, {} left", HumanDuration(left));
        if !self.bar.is_hidden() {
            self.bar.set_position(step as u64);
            self.bar.set_message(line);
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            self.say(&line);
        }
    }

    /// Prints a line that stays. A log that cannot be written is no reason to lose a run.
    pub fn say(&self, line: &str) {
        if self.shown {
            let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
        }
    }
}
