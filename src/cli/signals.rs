//! Ctrl-C and SIGTERM during training.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use super::console::Outcome;

/// A handler can only set a flag, and looking at that works on every system.
const POLL: Duration = Duration::from_millis(10);
/// `timeout` signals both the process and its group, which is still one request.
const ECHO: Duration = Duration::from_millis(500);

static OBEYED: AtomicUsize = AtomicUsize::new(0);

/// The first signal has the run save and stop. A second, or one that comes with nothing to save, ends the process.
pub fn save_on_interrupt() -> Outcome {
    let received = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        let registered = signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize);
        registered.map_err(|error| xinhuo::Error::Invalid(format!("cannot catch Ctrl-C: {error}")))?;
    }
    thread::spawn(move || {
        loop {
            match received.load(Ordering::SeqCst) {
                0 => thread::sleep(POLL),
                signal if OBEYED.swap(signal, Ordering::SeqCst) == 0 && xinhuo::train::interrupt() => {
                    log::info!("\nsaving a checkpoint after this step; press Ctrl-C again to quit without it");
                    thread::sleep(ECHO);
                    received.store(0, Ordering::SeqCst);
                }
                signal => drop(signal_hook::low_level::emulate_default_handler(signal as i32)),
            }
        }
    });
    Ok(())
}

/// The exit code by which shells know that a signal stopped the command, if one did.
pub fn exit_code() -> Option<u8> {
    Some(OBEYED.load(Ordering::SeqCst)).filter(|&signal| signal != 0).map(|signal| 128 + signal as u8)
}
