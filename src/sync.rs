//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks also after another thread's panic, which `check` catches and goes on from.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
