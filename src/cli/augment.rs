//! `xinhuo augment`.

use std::path::PathBuf;

use xinhuo::random::Key;
use xinhuo::text::augment::{Augmenter, Cropping, Eda, Synonyms, Translator};

use super::Global;
use super::console::{Outcome, print, print_json};
use super::input::Reading;
use super::share;
use super::translation::Translation;

/// Write a weak and a strong version beside each text, to read or to train on
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  xinhuo augment reviews.csv --out versions.csv\n  \
    xinhuo augment reviews.csv --out versions.csv --translate-url http://localhost:8080/v1")]
pub struct Arguments {
    /// CSV, TSV, xlsx, JSON Lines, a JSON array or one text a line; - is standard input
    file: PathBuf,
    /// The .csv, .xlsx or .jsonl file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace --out if it exists, once the new file is complete
    #[arg(long)]
    overwrite: bool,
    /// Fixes which words change
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    words: Words,
    #[command(flatten)]
    translation: Translation,
    #[command(flatten)]
    reading: Reading,
}

/// The settings of the offline augmentations, which `train classifier` has too.
#[derive(clap::Args)]
pub struct Words {
    /// Cilin, or one group of synonyms a line [default: a small built-in list]
    #[arg(long, value_name = "FILE")]
    synonyms: Option<PathBuf>,
    /// The share of words that the weak augmentation changes
    #[arg(long, value_name = "X", value_parser = positive_share, default_value_t = Eda::DEFAULT_SHARE)]
    pub weak_share: f32,
    /// The share of a text that the offline strong augmentation cuts off [default: 0.5; uda replaces 0.3]
    #[arg(long, value_name = "X", value_parser = share)]
    pub strong_share: Option<f32>,
}

fn positive_share(text: &str) -> Result<f32, &'static str> {
    share(text).ok().filter(|share| *share > 0.0).ok_or("expected a number above 0 and at most 1")
}

impl Words {
    pub fn synonyms(&self) -> xinhuo::Result<Synonyms> {
        self.synonyms.as_ref().map_or_else(|| Ok(Synonyms::default()), Synonyms::read)
    }
}

impl Arguments {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let cpu = global.open_cpu()?;
        let augmenter = Augmenter {
            weak: Eda::new(self.words.synonyms()?, self.words.weak_share)?,
            strong: Cropping::new(self.words.strong_share.unwrap_or(Cropping::DEFAULT_SHARE))?,
            translator: self.translation.options().as_ref().map(Translator::new).transpose()?,
            key: Key::new(self.seed),
        };
        let reading = self.reading.options();
        let written = cpu.install(|| augmenter.write(&self.file, &reading, &self.out, self.overwrite))?;
        if global.json {
            print_json(&written)
        } else {
            print(format!("wrote {} row(s) to {}", written.rows, self.out.display()))
        }
    }
}
