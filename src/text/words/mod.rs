//! Reading texts as words, for the models that have word vectors.

mod split;
mod tokenizer;
mod vectors;

pub use split::WordSplitter;
pub(crate) use tokenizer::{END, UNKNOWN, WORDS_FILE, WordTokenizer, by_count};
pub use vectors::WordVectors;
