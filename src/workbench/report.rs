//! A run's figures as one HTML page: rooflines, time against size, and a table.

use std::path::Path;

use super::machine::Peaks;
use super::measurement::{Measurement, Timing, rounded};
use crate::report::{Axis, Page, Plot, Point, Series, Style};
use crate::{Device, Precision, Result};

pub(super) const TITLE: &str = "xinhuo benchmarks";

/// Writes the page. With `swept`, the key of a size that the cases vary, it plots time against that size too.
pub fn write(path: &Path, device: &Device, peaks: Peaks, cases: &[Measurement], swept: Option<&str>) -> Result<()> {
    let mut page = Page::new(TITLE);
    page.paragraph(&format!("xinhuo {} on {}.", env!("CARGO_PKG_VERSION"), peaks.describe(device)));
    page.paragraph(
        "Each dot is one case, forward plus backward; point at it for its shape. The closer it is to its roof, the less \
         there is to gain. A case whose data fits a CPU cache can lie above main memory's roof; the table then sets it \
         beside that cache's bandwidth.",
    );
    page.plots(&[roofline(device.precision(), peaks, cases), time_against_bytes(cases)])?;
    if let Some(key) = swept {
        page.heading(&format!("Time against {key}"));
        let others = |case: &Measurement| format!("{} {}", case.op, without(&case.shape, key));
        let plots: Vec<_> = grouped(cases, others).map(|(title, cases)| sweep(title, key, &cases)).collect();
        page.plots(&plots)?;
    }
    page.heading("Cases");
    let mut header =
        vec!["op", "shape", "ms", "spread", "forward", "backward", "no tape", "GFLOP/s", "GB/s", "roofline"];
    header.extend(cases.iter().any(|case| case.change.is_some()).then_some("against the baseline"));
    page.table(&header, 2, &Vec::from_iter(cases.iter().map(row)));
    page.paragraph(
        "Times are medians in milliseconds, and the spread is half the distance between the quartiles. GFLOP/s and GB/s \
         count the least that an op must compute and move. Every case was checked against the reference first, at a \
         smaller size if it is large.",
    );
    page.write(path)
}

fn row(case: &Measurement) -> Vec<String> {
    let Timing { ms, spread, gflops, gbs, roofline, bound } = case.whole;
    let mut row = vec![case.op.clone(), case.shape.replace(',', ", "), rounded(ms), format!("±{:.1}%", 100.0 * spread)];
    let parts = [&case.forward, &case.backward, &case.inference];
    row.extend(parts.map(|part| part.as_ref().map_or_else(String::new, |part| rounded(part.ms))));
    row.extend([rounded(gflops), rounded(gbs), format!("{:.0}% of {bound}", 100.0 * roofline)]);
    row.extend(case.change.map(|change| change.to_string()));
    row
}

/// The cases of each name, in the order in which the names first come.
fn grouped(
    cases: &[Measurement],
    name: impl Fn(&Measurement) -> String,
) -> impl Iterator<Item = (String, Vec<&Measurement>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    for case in cases {
        match groups.iter_mut().find(|(known, _)| *known == name(case)) {
            Some((_, group)) => group.push(case),
            None => groups.push((name(case), vec![case])),
        }
    }
    groups.into_iter()
}

fn dots_by_op(cases: &[Measurement], place: fn(&Timing) -> (f64, f64)) -> Vec<Series> {
    let dot = |case: &Measurement| {
        let Timing { ms, roofline, bound, .. } = case.whole;
        let note =
            format!("{} {}\n{} ms, {:.0}% of the {bound} roof", case.op, case.shape, rounded(ms), 100.0 * roofline);
        Point { note, ..place(&case.whole).into() }
    };
    let series =
        |(name, cases): (_, Vec<_>)| Series { name, style: Style::Dots, points: cases.into_iter().map(dot).collect() };
    grouped(cases, |case| case.op.clone()).map(series).collect()
}

fn roofline(precision: Precision, peaks: Peaks, cases: &[Measurement]) -> Plot {
    let mut series = dots_by_op(cases, |timing| (timing.gflops / timing.gbs, timing.gflops));
    let intensities = || cases.iter().map(|case| case.whole.gflops / case.whole.gbs).filter(|value| value.is_normal());
    let lowest = intensities().fold(peaks.f32_gflops / peaks.memory_gbs / 4.0, f64::min);
    let highest = intensities().fold(peaks.product_gflops.max(peaks.f32_gflops) / peaks.memory_gbs * 4.0, f64::max);
    let mut roof = |precision: Precision, from: Option<f64>| {
        let (peak, ridge) = (peaks.gflops(precision), peaks.gflops(precision) / peaks.memory_gbs);
        let corners = from.map(|x| x.min(ridge)).into_iter().chain([ridge, highest]);
        let points = corners.map(|x| (x, peak.min(x * peaks.memory_gbs)).into()).collect();
        series.push(Series { name: format!("roof in {precision}, {}", rounded(peak)), style: Style::Dashed, points });
    };
    roof(precision, Some(lowest));
    if precision != Precision::F32 {
        roof(Precision::F32, None);
    }
    let (x, y) = (Axis::logarithmic("FLOPs for each byte moved"), Axis::logarithmic("GFLOP/s"));
    Plot { title: "Roofline".into(), x, y, series }
}

fn time_against_bytes(cases: &[Measurement]) -> Plot {
    let series = dots_by_op(cases, |timing| (timing.gbs * timing.ms, timing.ms));
    Plot { title: "Time against size".into(), x: Axis::logarithmic("MB moved"), y: Axis::logarithmic("ms"), series }
}

fn without(shape: &str, key: &str) -> String {
    Vec::from_iter(shape.split(',').filter(|entry| value_in(entry, key).is_none())).join(", ")
}

fn value_in<'a>(shape: &'a str, key: &str) -> Option<&'a str> {
    shape.split(',').find_map(|entry| entry.strip_prefix(key)?.strip_prefix('='))
}

fn sweep(title: String, key: &str, cases: &[&Measurement]) -> Plot {
    let size = |case: &Measurement| value_in(&case.shape, key).and_then(|value| value.parse().ok()).unwrap_or(f64::NAN);
    let line = |name: &str, style, ms: &dyn Fn(&Measurement) -> f64| {
        let point = |case: &&Measurement| {
            let note = format!("{key}={}: {} ms", size(case), rounded(ms(case)));
            Point { x: size(case), y: ms(case), note }
        };
        let mut points = Vec::from_iter(cases.iter().map(point));
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        Series { name: name.into(), style, points }
    };
    let names = cases[0].timings().into_iter().map(|(name, _)| name).enumerate();
    let phase = |(index, name): (usize, _)| {
        // Its dots would hide those of the forward pass.
        let style = if name == "no tape" { Style::Line } else { Style::LineAndDots };
        line(name, style, &|case| case.timings().get(index).map_or(f64::NAN, |(_, timing)| timing.ms))
    };
    let mut series: Vec<_> = names.map(phase).collect();
    series.push(line("the least time that the roofline allows", Style::Dashed, &|case| {
        case.whole.ms * case.whole.roofline
    }));
    let x = if cases.iter().all(|case| size(case) >= 1.0) { Axis::logarithmic(key) } else { Axis::linear(key) };
    Plot { title, x, y: Axis::logarithmic("ms"), series }
}
