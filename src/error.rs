//! The one error type of the library.

use std::path::{Path, PathBuf};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. Each message is written for the user who must fix it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written, or holds something that it should not.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it, and in which row.
        cause: String,
    },
    /// An argument or setting that cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// A device is missing, out of memory or has failed.
    #[error("{0}")]
    Device(String),
}

impl Error {
    pub(crate) fn file(path: impl AsRef<Path>, cause: impl ToString) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

/// As much of a text as a message shows.
pub(crate) fn shortened(text: &str) -> String {
    text.chars().take(30).collect()
}
