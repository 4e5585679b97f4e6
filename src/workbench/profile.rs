//! Where the time of a real run goes, op by op.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;

use crate::device::{Event, Pass};
use crate::{Device, Error, Result};

/// Up to the event that names the process.
pub(super) const TRACE_START: &str = r#"{"displayTimeUnit":"ms","traceEvents":[
{"ph":"M","pid":1,"tid":1,"name":"process_name","args":{"name":"xinhuo"}}"#;

/// Every op call of a run.
#[derive(Clone, Debug)]
pub struct Profile {
    start: Instant,
    wall: Duration,
    /// In the order in which they began.
    events: Vec<Event>,
}

/// A run's time by op. The rows add up to `wall_ms`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    /// The whole run.
    pub wall_ms: f64,
    /// The most bytes that tensors held at the end of a call.
    pub peak_memory: usize,
    /// Each op and pass, the longest first.
    pub ops: Vec<OpTotal>,
    /// Before the first op: loading, mostly.
    pub before_ms: f64,
    /// Between ops: tokenising, allocating, waiting for input, writing checkpoints.
    pub between_ms: f64,
    /// After the last op: saving, mostly.
    pub after_ms: f64,
}

/// All calls of one op in one pass.
#[derive(Clone, Debug, Serialize)]
pub struct OpTotal {
    /// The op.
    pub op: &'static str,
    /// `forward`, `backward` or `update`.
    pub pass: &'static str,
    /// How many times its kernels were called; an op's backward pass may make several calls.
    pub calls: usize,
    /// Their time.
    pub ms: f64,
    /// Their FLOPs a second, in billions.
    pub gflops: f64,
    /// The bytes that they must move a second, in billions.
    pub gbs: f64,
    /// The most bytes that all tensors held at the end of one of them.
    pub memory: usize,
}

fn name_of(pass: Pass) -> &'static str {
    match pass {
        Pass::Forward => "forward",
        Pass::Backward => "backward",
        Pass::Update => "update",
    }
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

impl Profile {
    /// Runs `job` and records the ops that it runs on `device`. On a GPU each is waited for.
    pub fn of<T>(device: &Device, job: impl FnOnce() -> Result<T>) -> Result<(T, Self)> {
        let start = Instant::now();
        let (result, events) = device.record(job)?;
        Ok((result, Self::new(start, start.elapsed(), events)))
    }

    fn new(start: Instant, wall: Duration, mut events: Vec<Event>) -> Self {
        events.sort_by_key(|event| event.start);
        // Where calls overlap, the time goes to the one that began first, so that none counts twice.
        let mut covered = start;
        for event in &mut events {
            let end = (event.start + event.duration).clamp(covered, start + wall);
            event.start = event.start.clamp(covered, end);
            (event.duration, covered) = (end - event.start, end);
        }
        Self { start, wall, events }
    }

    /// The totals.
    pub fn summary(&self) -> Summary {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        self.events.iter().for_each(|event| calls.entry((event.work.op, event.work.pass)).or_default().push(event));
        let total = |((op, pass), events): ((_, _), Vec<&Event>)| {
            let ms = milliseconds(events.iter().map(|event| event.duration).sum());
            let rate =
                |amount: fn(&&Event) -> usize| events.iter().map(amount).sum::<usize>() as f64 / ms.max(1e-6) / 1e6;
            let (gflops, gbs) = (rate(|event| event.work.flops), rate(|event| event.work.bytes));
            let memory = events.iter().map(|event| event.memory).max().unwrap_or(0);
            OpTotal { op, pass: name_of(pass), calls: events.len(), ms, gflops, gbs, memory }
        };
        let mut ops: Vec<_> = calls.into_iter().map(total).collect();
        ops.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        let (end, end_of) = (self.start + self.wall, |event: &Event| event.start + event.duration);
        Summary {
            wall_ms: milliseconds(self.wall),
            peak_memory: ops.iter().map(|total| total.memory).max().unwrap_or(0),
            ops,
            before_ms: milliseconds(self.events.first().map_or(end, |first| first.start) - self.start),
            between_ms: milliseconds(self.events.windows(2).map(|pair| pair[1].start - end_of(&pair[0])).sum()),
            after_ms: milliseconds(end - self.events.last().map_or(end, end_of)),
        }
    }

    /// Writes the calls and the memory in use in the Trace Event Format, which Perfetto opens.
    pub fn write_trace(&self, path: &Path) -> Result<()> {
        let microseconds = |duration: Duration| duration.as_nanos() as f64 / 1e3;
        let write = || -> std::io::Result<()> {
            let mut file = BufWriter::new(File::create(path)?);
            file.write_all(TRACE_START.as_bytes())?;
            for &Event { work, start, duration, memory } in &self.events {
                let (pass, since) = (name_of(work.pass), start - self.start);
                let call = json!({
                    "ph": "X", "pid": 1, "tid": 1, "name": format!("{} {pass}", work.op), "cat": pass,
                    "ts": microseconds(since), "dur": microseconds(duration),
                    "args": {"flops": work.flops, "bytes": work.bytes},
                });
                let end = microseconds(since + duration);
                let held =
                    json!({"ph": "C", "pid": 1, "tid": 1, "name": "memory", "ts": end, "args": {"bytes": memory}});
                write!(file, ",\n{call},\n{held}")?;
            }
            writeln!(file, "\n]}}")?;
            file.flush()
        };
        write().map_err(|error| Error::file(path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Work;

    #[test]
    fn overlapping_calls_count_once() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let event = |(op, from, length)| Event {
            work: Work::forward(op, 0, 0),
            start: start + ms(from),
            duration: ms(length),
            memory: 0,
        };
        let events = [("inner", 12, 3), ("outer", 10, 20), ("beside", 25, 15), ("last", 50, 5)].map(event);
        let summary = Profile::new(start, ms(100), events.into()).summary();
        let ops: Vec<_> = summary.ops.iter().map(|total| (total.op, total.ms)).collect();
        assert_eq!(ops, [("outer", 20.0), ("beside", 10.0), ("last", 5.0), ("inner", 0.0)]);
        assert_eq!([summary.before_ms, summary.between_ms, summary.after_ms], [10.0, 10.0, 45.0]);
    }
}
