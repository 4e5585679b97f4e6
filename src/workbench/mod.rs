//! Tools for people who work on kernels. From an op's one list of [cases](crate::ops::case) they answer
//! three questions: is it right ([`check`], [`search`]), did it get faster ([`mod@bench`], [`baseline`]),
//! and how far is it from the hardware's limit ([`machine`]). [`profile`] says which op is worth the work.

pub mod baseline;
pub mod bench;
pub mod check;
mod cut_down;
pub mod destination;
pub mod machine;
pub mod measurement;
pub mod model;
pub mod profile;
pub mod report;
pub mod search;
pub mod workload;
