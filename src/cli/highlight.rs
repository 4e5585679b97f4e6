//! Showing emotions and their causes to a person at a terminal.

use std::io::{self, Write};

use ::console::Style;
use xinhuo::data::Row;
use xinhuo::models::Explanation;

use super::console::{Outcome, printable};

/// The text with its emotions and causes marked, then a line for each emotion, which needs no colours.
pub fn explanation(row: &Row, Explanation { emotions }: Explanation) -> Outcome {
    let [plain, cause, emotion] = &[Style::new(), Style::new().cyan().underlined(), Style::new().red().bold()];
    let characters = Vec::from_iter(row.text.chars());
    let mut styles = vec![plain; characters.len()];
    emotions.iter().flat_map(|found| &found.causes).for_each(|span| styles[span.range()].fill(cause));
    emotions.iter().for_each(|found| styles[found.emotion.range()].fill(emotion));

    let (mut out, mut letters) = (io::stdout().lock(), characters.iter());
    for run in styles.chunk_by(|left, right| left == right) {
        write!(out, "{}", run[0].apply_to(printable(&String::from_iter(letters.by_ref().take(run.len())))))?;
    }
    writeln!(out)?;
    for found in &emotions {
        let scored = found.texts.iter().zip(&found.scores);
        let causes =
            Vec::from_iter(scored.map(|(text, score)| format!("{} ({score:.2})", cause.apply_to(printable(text)))));
        let causes = if causes.is_empty() { "no cause found".to_owned() } else { causes.join(", ") };
        writeln!(out, "  {} ← {causes}", emotion.apply_to(printable(&found.emotion.of(&characters))))?;
    }
    if emotions.is_empty() {
        writeln!(out, "  no emotion word found")?;
    }
    Ok(())
}
