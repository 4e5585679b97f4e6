//! `xinhuo sample`.

use std::path::PathBuf;

use serde_json::json;
use xinhuo::models::Sampler;

use super::console::{Outcome, print, print_json};
use super::{Global, positive, rate};

/// Write sentences of one label with a VAE's decoder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xinhuo sample weights/vae --label negative --count 5")]
pub struct Arguments {
    /// A model folder or hub name, trained with --method vae
    model: PathBuf,
    /// One of the model's labels
    #[arg(long, allow_negative_numbers = true)]
    label: String,
    /// How many sentences to write
    #[arg(long, value_name = "N", value_parser = positive(), default_value_t = 10)]
    count: usize,
    /// Below 1 favours likely words, and 0 takes the likeliest
    #[arg(long, value_name = "X", value_parser = rate, default_value_t = 0.8)]
    temperature: f32,
    /// Fixes the sentences
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl Arguments {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let sampler = Sampler::load(&global.open_device()?, &self.model)?;
        for text in sampler.sample(&self.label, self.temperature, self.seed)?.take(self.count) {
            if global.json { print_json(&json!({"text": text?, "label": self.label})) } else { print(text?) }?;
        }
        Ok(())
    }
}
