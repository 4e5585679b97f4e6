//! `xinhuo completions`.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::CommandLine;
use super::console::Outcome;

/// Print the script that lets a shell complete commands and options
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xinhuo completions bash > ~/.local/share/bash-completion/completions/xinhuo")]
pub struct Arguments {
    /// The shell to write it for
    shell: Shell,
}

impl Arguments {
    pub(super) fn run(self) -> Outcome {
        // The generator would panic at a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), "xinhuo", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
