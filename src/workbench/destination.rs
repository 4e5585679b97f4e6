//! Whether a file may take a run's results, found out before the run.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use super::{profile, report};
use crate::files::folder_of;
use crate::{Error, Result};

/// The start of a trace or a report says who wrote it within this many bytes.
const START_BYTES: u64 = 512;

/// A kind of file that the workbench writes.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// That of [`Profile::write_trace`](profile::Profile::write_trace).
    Trace,
    /// That of [`Baseline::save`].
    Run,
    /// That of [`report::write`].
    Report,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Trace => "trace",
            Self::Run => "saved run",
            Self::Report => "benchmark report",
        }
    }

    fn wrote(self, path: &Path) -> bool {
        let mut start = Vec::new();
        let is_read = File::open(path).and_then(|file| file.take(START_BYTES).read_to_end(&mut start)).is_ok();
        let start = String::from_utf8_lossy(&start);
        is_read
            && match self {
                Self::Trace => start.starts_with(profile::TRACE_START),
                Self::Run => start.starts_with('{') && Baseline::load(path).is_ok(),
                Self::Report => start.contains(&format!("<title>{}</title>", report::TITLE)),
            }
    }
}

/// Fails unless these are different files that can be written, each new, empty or an earlier one of its kind.
pub fn require_free<'a>(files: impl IntoIterator<Item = (&'a PathBuf, Kind)>) -> Result<()> {
    let mut places = Vec::new();
    for (path, kind) in files {
        let refuse = |cause: &str| Error::file(path, cause);
        if path.is_dir() {
            return Err(refuse("is a folder; name a file"));
        }
        if fs::metadata(path).is_ok_and(|file| file.len() > 0) && !kind.wrote(path) {
            return Err(refuse(&format!("exists and is no {} of xinhuo's; name another file", kind.name())));
        }
        let folder = folder_of(path);
        let folder =
            tempfile::tempfile_in(folder).and_then(|_| folder.canonicalize()).map_err(|error| match error.kind() {
                ErrorKind::NotFound => refuse("cannot be written: its folder does not exist"),
                other => refuse(&format!("cannot be written: {other}")),
            })?;
        let place = path.canonicalize().unwrap_or_else(|_| folder.join(path.file_name().unwrap_or_default()));
        if places.contains(&place) {
            return Err(refuse("is named for two results; give each its own file"));
        }
        places.push(place);
    }
    Ok(())
}
