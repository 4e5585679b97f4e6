//! The arguments that say what to time.

use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use xinhuo::Result;
use xinhuo::ops::shape::Shape;
use xinhuo::ops::{self, case::Op};
use xinhuo::train::DEFAULT_BASE;
use xinhuo::workbench::bench::Bench;
use xinhuo::workbench::model::{Source, Task};
use xinhuo::workbench::workload::Workload;

#[derive(clap::Args)]
pub struct Weights {
    /// The BERT of bert-train and bert-predict [default: google-bert/bert-base-chinese]
    #[arg(long, value_name = "HUB_NAME|DIR")]
    base: Option<PathBuf>,
    /// Give it random weights; without --base that needs no file at all
    #[arg(long)]
    random_weights: bool,
}

impl Weights {
    pub fn source(&self) -> Source {
        match self.random_weights {
            true => Source::Random(self.base.clone()),
            false => Source::Pretrained(self.base.clone().unwrap_or_else(|| DEFAULT_BASE.into())),
        }
    }
}

#[derive(clap::Args)]
pub struct Selection {
    /// The ops or models to time [default: every op]
    #[arg(value_name = "OP", value_parser = PossibleValuesParser::new(Subject::all().map(Subject::name)))]
    ops: Vec<String>,
    /// A shape in place of the op's usual ones; keys that are left out have their defaults; may be repeated
    #[arg(long, value_name = "KEY=VALUE,...", requires = "ops")]
    shape: Vec<String>,
    /// Time the shape, or the default one, at each of these values of one key
    #[arg(long, value_name = "KEY=V1,V2,...", requires = "ops", value_parser = Sweep::parse)]
    pub sweep: Option<Sweep>,
    #[command(flatten)]
    weights: Weights,
}

#[derive(Clone)]
pub struct Sweep {
    pub key: String,
    values: Vec<String>,
}

impl Sweep {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (key, values) = text.split_once('=').ok_or("expected a key and its values, such as batch=1,2,4,8")?;
        Ok(Self { key: key.trim().into(), values: values.split(',').map(String::from).collect() })
    }
}

#[derive(Clone, Copy)]
pub enum Subject {
    Op(&'static Op),
    Model(Task),
}

impl Subject {
    fn all() -> impl Iterator<Item = Self> {
        ops::ALL.iter().map(Self::Op).chain(Task::ALL.map(Self::Model))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Op(op) => op.name,
            Self::Model(task) => task.name(),
        }
    }
}

impl Selection {
    /// Each subject with its shapes.
    pub fn cases(&self) -> Result<Vec<(Subject, Vec<Shape>)>> {
        let named = |name: &String| Subject::all().find(|subject| subject.name() == name);
        let subjects: Vec<_> = match self.ops.is_empty() {
            true => ops::ALL.iter().map(Subject::Op).collect(),
            false => self.ops.iter().filter_map(named).collect(),
        };
        subjects.into_iter().map(|subject| Ok((subject, self.shapes(subject)?))).collect()
    }

    fn shapes(&self, subject: Subject) -> Result<Vec<Shape>> {
        let (dimensions, usual) = match subject {
            Subject::Op(op) => (op.dimensions, op.benchmarks),
            Subject::Model(task) => (Task::DIMENSIONS, task.benchmarks()),
        };
        let texts = match (self.shape.is_empty(), &self.sweep) {
            (false, _) => self.shape.iter().map(String::as_str).collect(),
            (true, Some(_)) => vec![""],
            (true, None) => usual.to_vec(),
        };
        let swept = |text: &str| match &self.sweep {
            Some(Sweep { key, values }) => values.iter().map(|value| format!("{text},{key}={value}")).collect(),
            None => vec![text.to_owned()],
        };
        texts.into_iter().flat_map(swept).map(|text| Shape::parse(dimensions, &text)).collect()
    }

    pub fn prepare(&self, bench: &Bench, subject: Subject, shape: &Shape) -> Result<Workload> {
        match subject {
            Subject::Op(op) => bench.op(op, shape),
            Subject::Model(task) => bench.model(task, &self.weights.source(), shape),
        }
    }
}
