//! `xinhuo profile`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use xinhuo::ops::shape::Shape;
use xinhuo::workbench::destination::{Kind, require_free};
use xinhuo::workbench::measurement::rounded;
use xinhuo::workbench::model::Task;
use xinhuo::workbench::profile::{Profile, Summary};
use xinhuo::workbench::workload::{Phase, Workload};
use xinhuo::{Device, Result};

use super::console::{Failure, Outcome, columns, print, print_json};
use super::kernels::Kernels;
use super::workloads::Weights;
use super::{Command, Global, positive};

/// Run training or prediction, and show its time and memory by op
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    xinhuo profile bert-train --random-weights --trace step.json\n  \
    xinhuo profile train classifier labelled.csv --out weights/reviews --stop-after 10\n  \
    xinhuo profile predict weights/reviews test.csv")]
pub struct Arguments {
    #[command(subcommand)]
    run: Run,
    /// Write every call to a trace, which Perfetto opens
    #[arg(long, value_name = "FILE.json", global = true)]
    trace: Option<PathBuf>,
    #[command(flatten)]
    kernels: Kernels,
}

#[derive(Subcommand)]
enum Run {
    #[command(flatten)]
    Command(Box<Command>),
    /// Steps of fine-tuning on random tokens, after a warm-up
    #[command(after_help = "Example:\n  xinhuo profile bert-train --random-weights --shape batch=16,length=128")]
    BertTrain(Steps),
    /// Prediction on random tokens, after a warm-up
    #[command(after_help = "Example:\n  xinhuo profile bert-predict --random-weights --shape batch=1")]
    BertPredict(Steps),
}

#[derive(Args)]
struct Steps {
    /// The batch [default: batch=32,length=53,ragged=true]
    #[arg(long, value_name = "KEY=VALUE,...")]
    shape: Option<String>,
    /// How many times to run it
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = positive())]
    steps: usize,
    #[command(flatten)]
    weights: Weights,
}

impl Steps {
    fn profile(&self, device: &Device, task: Task) -> Result<Profile> {
        let shape = Shape::parse(Task::DIMENSIONS, self.shape.as_deref().unwrap_or_default())?;
        let mut workload = Workload::model(device, task, &self.weights.source(), &shape)?;
        let mut run = |steps| (0..steps).try_for_each(|_| workload.time(Phase::Whole).map(drop));
        device.install(|| run(1).and_then(|()| Ok(Profile::of(device, || run(self.steps))?.1)))
    }
}

impl Arguments {
    pub(super) fn run(self, global: &Global) -> Outcome {
        require_free(self.trace.iter().map(|path| (path, Kind::Trace)))?;
        let Some(options) = self.kernels.device_options(global)? else { return Ok(()) };
        let device = Device::open(&options)?;
        let device = global.opened.get_or_init(|| device);
        let (outcome, profile) = match self.run {
            Run::Command(command) => Profile::of(device, || Ok(command.run(global)))?,
            Run::BertTrain(steps) => (Ok(()), steps.profile(device, Task::Train)?),
            Run::BertPredict(steps) => (Ok(()), steps.profile(device, Task::Predict)?),
        };
        // The trace is still wanted when the reader of the results has gone.
        if let (Some(path), Ok(()) | Err(Failure::Output(_))) = (&self.trace, &outcome) {
            // The command may have written a file of this name itself.
            require_free([(path, Kind::Trace)])?;
            profile.write_trace(path)?;
        }
        outcome?;
        let summary = profile.summary();
        if global.json { print_json(&summary) } else { print(format!("profile on {device}\n{}", table(&summary))) }
    }
}

fn table(summary: &Summary) -> String {
    let time = |name: String, ms: f64| vec![name, format!("{ms:.1}"), format!("{:.1}%", 100.0 * ms / summary.wall_ms)];
    let megabytes = |bytes: usize| rounded(bytes as f64 / 1e6);
    let mut rows = vec![["", "ms", "share", "calls", "GFLOP/s", "GB/s", "MB held"].map(String::from).to_vec()];
    for total in &summary.ops {
        let figures = vec![total.calls.to_string(), rounded(total.gflops), rounded(total.gbs), megabytes(total.memory)];
        rows.push([time(format!("{} {}", total.op, total.pass), total.ms), figures].concat());
    }
    let rest = [
        ("before the first op", summary.before_ms),
        ("between ops", summary.between_ms),
        ("after the last op", summary.after_ms),
        ("wall time", summary.wall_ms),
    ];
    rows.extend(rest.map(|(name, ms)| time(name.into(), ms)));
    columns(&rows)
}
