//! One training loop, and the objectives that plug into it.

mod alignment;
mod card;
mod cause;
mod cause_options;
mod checkpoint;
mod classifier;
mod consistency;
mod fine_tuning;
mod history;
mod interrupt;
mod masked_language;
mod objective;
mod options;
mod output;
mod parser;
mod report;
mod run;
mod semi_supervised;
mod semi_supervised_options;
mod spans;
mod tagger;
mod text_cnn;

pub use cause::{CauseData, train_cause};
pub use cause_options::CauseOptions;
pub use classifier::{accumulate_cross_entropy, train_classifier};
pub use consistency::{UnlabelledLoss, UnlabelledOutcome, Versions, accumulate_unlabelled};
pub use history::{DevPrediction, History, PseudoLabels};
pub use interrupt::interrupt;
pub use masked_language::{MaskedWindow, accumulate_masked_language};
pub use options::{DEFAULT_BASE, ExistingOutput, TrainOptions};
pub use parser::train_parser;
pub use run::{DevScore, Summary};
pub use semi_supervised::train_semi_supervised;
pub use semi_supervised_options::{SemiSupervisedMethod, SemiSupervisedOptions};
pub use tagger::train_tagger;
pub use text_cnn::train_text_cnn;
