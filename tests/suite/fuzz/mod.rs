//! Every parser of ours answers a damaged file with a result or an error, never a panic or a hang.
//!
//! `XINHUO_FUZZ_SECONDS` runs each test for that long, and `XINHUO_FUZZ_SEED` draws other cases.

mod models;
mod mutate;
mod texts;
mod trees;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use xinhuo::data::Lines;
use xinhuo::random::{Key, Stream};

use crate::support::Scratch;

const QUICK_CASES: u64 = 400;
/// A sound case takes milliseconds, so this only needs to outlast a busy machine.
const HANG: Duration = Duration::from_secs(300);

/// Damages one of the `samples` at a time, has `parse` read it, and puts it back.
fn fuzz(scratch: Scratch, samples: Vec<PathBuf>, parse: impl Fn(&Path) -> xinhuo::Result<()> + Send + 'static) {
    let setting = |name| env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let end = setting("XINHUO_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let key = Key::new(setting("XINHUO_FUZZ_SEED").unwrap_or(0));
    let (sender, outcomes) = mpsc::channel();
    thread::spawn(move || {
        samples.iter().for_each(|sample| parse(sample).unwrap());
        for case in (0..).take_while(|&case| end.map_or(case < QUICK_CASES, |end| Instant::now() < end)) {
            let random = &mut key.child(case).stream();
            let path = &samples[random.below(samples.len())];
            let sound = fs::read(path).unwrap();
            fs::write(path, damaged(path, &sound, random)).unwrap();
            let outcome = catch_unwind(AssertUnwindSafe(|| parse(path).is_ok())).map_err(|_| path.clone());
            if outcome.is_ok() {
                fs::write(path, sound).unwrap();
            }
            if sender.send(outcome.clone()).is_err() || outcome.is_err() {
                return;
            }
        }
    });
    let (mut read, mut refused) = (0, 0);
    let failure = loop {
        match outcomes.recv_timeout(HANG) {
            Ok(Ok(true)) => read += 1,
            Ok(Ok(false)) => refused += 1,
            Ok(Err(path)) => break format!("panics on {}", path.display()),
            Err(RecvTimeoutError::Timeout) => break format!("hangs on a file in {}", scratch.path("").display()),
            Err(RecvTimeoutError::Disconnected) => {
                println!("{} cases: {read} read, {refused} refused", read + refused);
                return assert!(read > 0 && refused > 0, "the cases must reach both outcomes");
            }
        }
    };
    // The file stays, to be looked at.
    std::mem::forget(scratch);
    panic!("case {} {failure}", read + refused);
}

/// Fuzzes files with these names and contents.
fn fuzz_files(files: &[(&str, &str)], parse: impl Fn(&Path) -> xinhuo::Result<()> + Send + 'static) {
    let scratch = Scratch::new();
    let samples = files.iter().map(|(name, contents)| scratch.write(name, contents)).collect();
    fuzz(scratch, samples, parse);
}

/// A whole file as one text.
fn text_in(path: &Path) -> xinhuo::Result<String> {
    Lines::open(path, &Default::default())?.map(|line| Ok(line?.1 + "\n")).collect()
}

fn damaged(path: &Path, sound: &[u8], random: &mut Stream) -> Vec<u8> {
    // In a safetensors file only the header is parsed, and its length must mostly be right for it to be reached.
    let is_framed = path.extension().is_some_and(|extension| extension == "safetensors") && random.below(10) > 0;
    let (header, data) = match sound.split_first_chunk().filter(|_| is_framed) {
        Some((length, rest)) => rest.split_at(u64::from_le_bytes(*length) as usize),
        None => (sound, &[][..]),
    };
    let mut header = header.to_vec();
    mutate::mutate(&mut header, random);
    let length = (header.len() as u64).to_le_bytes();
    [if is_framed { &length[..] } else { &[] }, &header, data].concat()
}
