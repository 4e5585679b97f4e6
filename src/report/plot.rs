//! Plots as inline SVG.

use std::ops::Range;

use maud::{Markup, PreEscaped, html};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::{Error, Result};

const SIZE: (u32, u32) = (600, 400);
/// Okabe and Ito's colours, which colour-blind readers can tell apart, and a purple. Later series have hollow dots.
const COLOURS: [u32; 8] = [0x0072b2, 0xd55e00, 0x009e73, 0xcc79a7, 0xe69f00, 0x56b4e9, 0x000000, 0x6f42c1];
const GREY: u32 = 0x6e7781;

pub(crate) struct Plot {
    pub(crate) title: String,
    pub(crate) x: Axis,
    pub(crate) y: Axis,
    pub(crate) series: Vec<Series>,
}

/// An axis, which spans the points.
pub(crate) struct Axis {
    label: String,
    is_logarithmic: bool,
}

pub(crate) struct Series {
    pub(crate) name: String,
    pub(crate) style: Style,
    /// Those that the axes cannot show, such as NaN, are left out.
    pub(crate) points: Vec<Point>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Line,
    Dots,
    LineAndDots,
    /// In grey, for a limit or a reference.
    Dashed,
}

pub(crate) struct Point {
    pub(crate) x: f64,
    pub(crate) y: f64,
    /// Shown while the mouse is over its dot.
    pub(crate) note: String,
}

impl From<(f64, f64)> for Point {
    fn from((x, y): (f64, f64)) -> Self {
        Self { x, y, note: format!("{}, {}", tick(&x), tick(&y)) }
    }
}

impl Axis {
    pub(crate) fn linear(label: &str) -> Self {
        Self { label: label.to_owned(), is_logarithmic: false }
    }

    pub(crate) fn logarithmic(label: &str) -> Self {
        Self { label: label.to_owned(), is_logarithmic: true }
    }

    fn shows(&self, value: f64) -> bool {
        value.is_finite() && (value > 0.0 || !self.is_logarithmic)
    }

    /// The values' range with a margin.
    fn scale(&self, values: impl Iterator<Item = f64>) -> Scale {
        let scale = Scale { is_logarithmic: self.is_logarithmic, places: 0.0..1.0 };
        let ends =
            values.map(|value| scale.place(value)).map(|at| (at, at)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        let margin = match self.is_logarithmic {
            // At least a factor of ten, which has three ticks.
            true => (0.04 * (high - low)).max((1.0 - (high - low)) / 2.0),
            false if high > low => 0.04 * (high - low),
            false => low.abs().max(1.0) / 2.0,
        };
        Scale { places: low - margin..high + margin, ..scale }
    }
}

/// One type for both kinds of axis, with ticks at 1, 2 and 5 where a logarithmic one is short.
struct Scale {
    is_logarithmic: bool,
    places: Range<f64>,
}

impl Scale {
    fn place(&self, value: f64) -> f64 {
        if self.is_logarithmic { value.log10() } else { value }
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.places.clone()).map(&self.place(*value), pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let Range { start, end } = self.places;
        if !self.is_logarithmic || hint.max_num_points() == 0 {
            return RangedCoordf64::from(start..end).key_points(hint);
        }
        let steps: &[f64] = if end - start < 3.5 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = (start.floor() as i32..=end.floor() as i32).step_by(1 + (end - start) as usize / 10);
        let ticks = powers.flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        ticks.filter(|tick| self.places.contains(&tick.log10())).collect()
    }

    fn range(&self) -> Range<f64> {
        let value = |place: f64| if self.is_logarithmic { 10f64.powf(place) } else { place };
        value(self.places.start)..value(self.places.end)
    }
}

impl ValueFormatter<f64> for Scale {
    fn format(value: &f64) -> String {
        tick(value)
    }
}

/// A number to at most six significant digits, so that 0.1 + 0.2 reads 0.3.
fn tick(value: &f64) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(*value);
    if rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

impl Plot {
    pub(super) fn figure(&self) -> Result<Markup> {
        let points = || self.series.iter().flat_map(|series| self.shown(series));
        let svg = self.draw(self.x.scale(points().map(|point| point.x)), self.y.scale(points().map(|point| point.y)));
        let svg = svg.map_err(|error| Error::Invalid(format!("cannot draw '{}': {error}", self.title)))?;
        Ok(html! {
            figure {
                figcaption { (self.title) }
                (svg)
                ul.legend { @for (series, colour, is_hollow) in self.coloured() {
                    @let (is_line, is_dashed) = (series.style == Style::Line, series.style == Style::Dashed);
                    @let style = format!("color:#{colour:06x}");
                    li {
                        i.hollow[is_hollow].line[is_line || is_dashed].dashed[is_dashed] style=(style) {}
                        (series.name)
                    }
                } }
            }
        })
    }

    fn shown<'a>(&'a self, series: &'a Series) -> impl Iterator<Item = &'a Point> + Clone {
        series.points.iter().filter(|point| self.x.shows(point.x) && self.y.shows(point.y))
    }

    /// Each series with its colour, and whether its dots are hollow.
    fn coloured(&self) -> impl Iterator<Item = (&Series, u32, bool)> {
        self.series.iter().enumerate().map(|(index, series)| match series.style {
            Style::Dashed => (series, GREY, false),
            _ => (series, COLOURS[index % COLOURS.len()], index >= COLOURS.len()),
        })
    }

    fn draw(&self, x: Scale, y: Scale) -> Result<Markup, Box<dyn std::error::Error>> {
        let (mut svg, mut dots) = (String::new(), Vec::new());
        {
            let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
            let mut builder = ChartBuilder::on(&area);
            let mut chart = builder.margin(10).x_label_area_size(42).y_label_area_size(62).build_cartesian_2d(x, y)?;
            (chart.configure_mesh().x_desc(&self.x.label).y_desc(&self.y.label).label_style(("sans-serif", 15)))
                .max_light_lines(0)
                .bold_line_style(BLACK.mix(0.1))
                .axis_style(BLACK.mix(0.5))
                .draw()?;
            for (series, colour, is_hollow) in self.coloured() {
                let [_, red, green, blue] = colour.to_be_bytes();
                let stroke = RGBColor(red, green, blue).stroke_width(2);
                let places = self.shown(series).map(|point| (point.x, point.y));
                match series.style {
                    Style::Line | Style::LineAndDots => drop(chart.draw_series(LineSeries::new(places, stroke))?),
                    Style::Dashed => drop(chart.draw_series(DashedLineSeries::new(places, 6, 4, stroke))?),
                    Style::Dots => {}
                }
                // plotters' own dots cannot carry a note.
                for point in self.shown(series).filter(|_| matches!(series.style, Style::Dots | Style::LineAndDots)) {
                    let (x, y) = chart.backend_coord(&(point.x, point.y));
                    let colour = format!("#{colour:06x}");
                    let fill = if is_hollow { "#fff" } else { &colour };
                    dots.push(html! {
                        circle cx=(x) cy=(y) r="3.5" fill=(fill) stroke=(colour) stroke-width="2" {
                            title { (point.note) }
                        }
                    });
                }
            }
            area.present()?;
        }
        Ok(html! {
            svg viewBox=(format!("0 0 {} {}", SIZE.0, SIZE.1)) role="img" aria-label=(self.title) {
                (PreEscaped(svg))
                @for dot in dots { (dot) }
            }
        })
    }
}
