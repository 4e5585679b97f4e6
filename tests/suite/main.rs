//! The integration tests, in one binary.

mod answers;
mod augment;
mod checkpoints;
mod commands;
mod crf;
mod emulator;
mod hub;
mod interruptions;
mod kernels;
mod limits;
mod lstm;
mod nvrtc;
mod ops;
mod pitfalls;
mod pytorch;
mod sa_mla_losses;
mod semi_supervised;
mod support;
mod tables;
mod text_cnn;
mod training;
mod training_report;
mod translation;
mod workbench;
