//! The optimiser and its learning-rate schedule.

mod adamw;
mod schedule;

pub use adamw::{AdamW, Group};
pub use schedule::Schedule;
