//! Each way of launching the LSTM, and faults planted in its kernels. The emulated GPU runs 8 blocks at once.

use xinhuo::Precision;

use super::faults::{check_op, plant_with};
use super::ops::mismatch;
use super::{gpu, on_emulator, on_emulator_with};
use crate::lstm::*;

/// Two teams of two blocks for each direction, the first of which takes two tiles.
const TEAMS: &str = "batch=35,length=4,input=3,hidden=19,ragged=empty,first=all";
/// Five blocks for each direction, so the directions take turns.
const ONE_DIRECTION_AT_A_TIME: &str = "batch=2,length=3,input=3,hidden=65,ragged=true";
/// Too many blocks for the persistent kernel, and more depth than a warp loads at once.
const TOO_WIDE: &str = "batch=2,length=2,input=3,hidden=259,directions=1,ragged=true";

fn assert_right(shape: &str) {
    for precision in [Precision::Bf16, Precision::F32] {
        assert_eq!(mismatch(&trial(shape), &gpu(precision)), None, "{shape} in {precision}");
    }
}

#[test]
fn the_persistent_kernels_match_the_reference() {
    on_emulator(|| [TEAMS, ONE_DIRECTION_AT_A_TIME].into_iter().for_each(assert_right));
}

#[test]
fn the_step_kernels_match_the_reference() {
    on_emulator_with(&[("XINHUO_EMULATOR_MULTIPROCESSORS", &"1")], || {
        [TEAMS, TOO_WIDE].into_iter().for_each(assert_right)
    });
}

#[test]
fn results_and_gradients_match_pytorch() {
    on_emulator(|| assert_matches_pytorch(&gpu(Precision::F32)));
}

#[test]
fn a_text_does_not_depend_on_its_batch() {
    on_emulator(|| assert_independent_of_the_batch(&gpu(Precision::Bf16)));
}

#[test]
fn a_batch_may_have_no_tokens() {
    on_emulator(|| assert_takes_batches_without_tokens(&gpu(Precision::Bf16)));
}

/// Only the persistent kernels have this line, so this also shows that they are the ones that run.
#[test]
fn a_missing_barrier_between_steps_is_caught() {
    let edit = ("barrier.wait_for_arrivals();", "__syncthreads();");
    plant_with(&[], "lstm.cu", edit, "wrong result", || check_op("bilstm", TEAMS));
}

/// Likewise for the step kernels.
#[test]
fn a_step_kernel_with_the_wrong_weights_is_caught() {
    let edit = ("slice_weights<Pass>(layer, blockIdx.z)", "slice_weights<Pass>(layer, 0)");
    let one_block = ("XINHUO_EMULATOR_MULTIPROCESSORS", &"1" as _);
    plant_with(&[one_block], "lstm.cu", edit, "wrong result", || check_op("bilstm", TEAMS));
}
