//! Self-contained HTML pages of text, tables and plots. They need no script and no network, and whatever
//! text they are given stays text.

mod plot;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};

pub(crate) use plot::{Axis, Plot, Point, Series, Style};

use crate::Result;
use crate::files::write_text;

/// A page, built from top to bottom.
pub(crate) struct Page {
    title: String,
    parts: Vec<Markup>,
}

impl Page {
    pub(crate) fn new(title: &str) -> Self {
        Self { title: title.to_owned(), parts: Vec::new() }
    }

    pub(crate) fn heading(&mut self, text: &str) {
        self.parts.push(html! { h2 { (text) } });
    }

    pub(crate) fn paragraph(&mut self, text: &str) {
        self.parts.push(html! { p { (text) } });
    }

    /// The first `text_columns` are set to the left and may wrap; the others hold figures.
    pub(crate) fn table(&mut self, header: &[&str], text_columns: usize, rows: &[Vec<String>]) {
        self.shaded_table(header, text_columns, rows, |_, _| 0.0);
    }

    /// A table whose cells are tinted by `shade(row, column)`: blue up to 1, and orange down to −1.
    pub(crate) fn shaded_table(
        &mut self,
        header: &[&str],
        text_columns: usize,
        rows: &[Vec<String>],
        shade: impl Fn(usize, usize) -> f64,
    ) {
        let tint = |shade: f64| {
            let colour = if shade > 0.0 { "0072b2" } else { "d55e00" };
            (shade != 0.0).then(|| format!("background:#{colour}{:02x}", (150.0 * shade.abs()) as u8))
        };
        self.parts.push(html! {
            div.scroll { table {
                thead { tr {
                    @for (column, name) in header.iter().enumerate() { th.figure[column >= text_columns] { (name) } }
                } }
                tbody { @for (index, row) in rows.iter().enumerate() { tr {
                    @for (column, cell) in row.iter().enumerate() {
                        td.figure[column >= text_columns] style=[tint(shade(index, column))] { (cell) }
                    }
                } } }
            } }
        });
    }

    /// Plots side by side, as far as the window allows.
    pub(crate) fn plots(&mut self, plots: &[Plot]) -> Result<()> {
        let figures = plots.iter().map(Plot::figure).collect::<Result<Vec<_>>>()?;
        self.parts.push(html! { div.plots { @for figure in figures { (figure) } } });
        Ok(())
    }

    fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("page.css"))) }
                }
                body { h1 { (self.title) } @for part in &self.parts { (part) } }
            }
        };
        page.into_string()
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        write_text(path, &self.html())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plot(text: &str, axis: fn(&str) -> Axis, points: &[(f64, f64)]) -> Plot {
        let points = points.iter().map(|&(x, y)| Point { x, y, note: text.into() }).collect();
        let series = vec![Series { name: text.into(), style: Style::LineAndDots, points }];
        Plot { title: text.into(), x: axis(text), y: axis(text), series }
    }

    #[test]
    fn text_stays_text_everywhere() {
        let text = "<b>好评 & \"差评\"</b>";
        let mut page = Page::new(text);
        page.heading(text);
        page.paragraph(text);
        page.table(&[text], 1, &[vec![text.into()]]);
        page.plots(&[plot(text, Axis::linear, &[(1.0, 2.0)])]).unwrap();
        let html = page.html();
        assert!(!html.contains("<b>"), "{html}");
        assert_eq!(html.matches("&lt;b&gt;好评 &amp;").count(), 12);
    }

    #[test]
    fn points_that_cannot_be_drawn_are_left_out() {
        let points = [(1.0, f64::NAN), (f64::INFINITY, 1.0), (0.0, 0.0), (3.0, 3.0)];
        for (axis, points, dots) in [
            (Axis::linear as fn(&str) -> Axis, &points[..], 2),
            (Axis::logarithmic, &points, 1),
            (Axis::logarithmic, &[], 0),
            (Axis::linear, &points[..3], 1),
        ] {
            assert_eq!(plot("", axis, points).figure().unwrap().0.matches("<circle").count(), dots);
        }
    }
}
