//! Models: their forward passes, and their folders. No model asks which device it is on.

mod batch;
mod bert;
mod bert_crf;
mod cause_finder;
mod classifier;
mod config;
mod embedder;
mod masked_language;
mod network;
mod pooled_classifier;
mod tag_set;
mod tagger;
mod task;
mod text_classifier;
mod text_cnn;
mod token_scorer;
mod weight_files;

pub use batch::Batch;
pub use bert::Bert;
pub(crate) use bert_crf::{BertCrf, Found};
pub use cause_finder::{CauseFinder, ExplainedEmotion, Explanation};
pub(crate) use cause_finder::{emotions_in, marked};
pub use classifier::{Classifier, HEAD_WIDTH};
pub(crate) use classifier::{likeliest, softmax};
pub use config::BertConfig;
pub(crate) use config::{CONFIG_FILE, WEIGHTS_FILE, is_own_model};
pub use embedder::Embedder;
pub use masked_language::MaskedLanguageHead;
pub use network::Network;
pub(crate) use tag_set::TagSet;
pub use tagger::{TaggedSpan, Tagger, Tagging};
pub use task::Task;
pub use text_classifier::{Prediction, TextClassifier};
pub use text_cnn::{TextCnn, TextCnnConfig};
use token_scorer::TokenScorer;
