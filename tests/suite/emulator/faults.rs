//! Faults planted in copies of the real kernels, each of which the checks must catch.

use std::path::Path;

use xinhuo::ops::shape::Shape;
use xinhuo::{Precision, ops};

use super::{Variable, gpu, is_emulated, rerun};

/// Replaces `correct` with `faulty` in a copy of a file; an empty `correct` stands for the whole file.
/// On the emulator, `check` must then fail with `symptom` in each of several thread orders.
fn plant(file: &str, edit: (&str, &str), symptom: &str, check: impl FnOnce()) {
    plant_with(&[], file, edit, symptom, check);
}

pub fn plant_with(variables: &[Variable], file: &str, edit: (&str, &str), symptom: &str, check: impl FnOnce()) {
    let (correct, faulty) = edit;
    if is_emulated() {
        return check();
    }
    let source = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels").join(file)).unwrap();
    assert!(source.contains(correct), "{file} no longer holds `{correct}`");
    let folder = tempfile::tempdir().unwrap();
    let changed = if correct.is_empty() { faulty.into() } else { source.replace(correct, faulty) };
    std::fs::write(folder.path().join(file), changed).unwrap();
    for seed in ["1", "2", "3"] {
        let planted: [Variable; _] = [("XINHUO_KERNELS", &folder.path()), ("XINHUO_EMULATOR_SEED", &seed)];
        let Some(outcome) = rerun(&[variables, &planted].concat()) else { return };
        let output = outcome.expect_err("the fault went unnoticed");
        assert!(output.contains(symptom), "expected `{symptom}`, but got:\n{output}");
    }
}

pub fn check_op(name: &str, shape: &str) {
    let op = ops::ALL.iter().find(|op| op.name == name).unwrap();
    let trial = op.trial(&Shape::parse(op.dimensions, shape).unwrap(), 0).unwrap();
    match trial.check(&gpu(Precision::Bf16)) {
        Ok(None) => {}
        Ok(Some(mismatch)) => panic!("wrong result: {mismatch}"),
        Err(error) => panic!("{error}"),
    }
}

fn check_attention() {
    check_op("attention", "batch=1,heads=1,length=131,dim=32");
}

pub fn check_probes() {
    gpu(Precision::Bf16).probe().into_iter().for_each(|probe| probe.outcome.unwrap());
}

#[test]
fn an_emptied_file() {
    plant("softmax_kl.cu", ("", ""), "softmax_kl.cu has no", || check_op("softmax-kl", "rows=2,classes=4"));
}

#[test]
fn a_kernel_that_writes_nothing() {
    plant("dropout.cu", ("store(output, run, values);", ""), "is NaN", || check_op("dropout", "rows=2,columns=8"));
}

#[test]
fn a_missing_barrier() {
    plant("matrix.cu", ("__syncthreads();", ""), "wrong result", || check_op("linear", "rows=47,inputs=3,outputs=7"));
}

#[test]
fn a_missing_barrier_before_shared_memory_is_reused() {
    let edit = ("identity;\n    __syncthreads();", "identity;");
    plant("common.cuh", edit, "wrong result", || check_op("layer-norm", "rows=13,columns=768"));
}

#[test]
fn a_missing_grid_barrier() {
    plant("probe.cu", ("barrier.wait();", ""), "grid_barrier: thread", check_probes);
}

#[test]
fn a_missing_barrier_between_pipeline_stages() {
    plant("attention_tiles.cuh", ("__syncthreads();", ""), "wrong result", check_attention);
}

#[test]
fn a_missing_copy_wait() {
    plant("attention_tiles.cuh", ("wait_for_copies<0>();", ""), "wrong result", check_attention);
}

#[test]
fn a_write_past_the_end() {
    let edit = ("place.row >= rows", "place.row > rows");
    plant("dropout.cu", edit, "a write past the end", || check_op("dropout", "rows=2,columns=8,dropout=0.3"));
}

#[test]
fn a_wrong_fragment_layout() {
    let edit = ("right[2 * n], right[2 * n + 1]", "right[n], right[n + 2]");
    plant("attention_tiles.cuh", edit, "wrong result", check_attention);
}

#[test]
fn a_wrong_fragment_layout_in_a_probe() {
    plant("probe.cu", ("words[4], words[5]", "words[5], words[4]"), "mma: thread", check_probes);
}

#[test]
fn a_misaligned_vector() {
    let edit = ("is_aligned && ", "");
    plant("elements.cuh", edit, "a misaligned access at elements.cuh:", || check_op("dropout", "rows=2,columns=7"));
}

#[test]
fn a_lane_that_skips_a_shuffle() {
    let edit = ("if (distance < lanes)", "if (distance < lanes && lane_index() != 5)");
    plant("common.cuh", edit, "diverged", check_probes);
}

#[test]
fn a_parameter_that_the_launch_does_not_pass() {
    let edit = ("int columns)", "int columns, int more)");
    plant("dropout.cu", edit, "its parameters have", || check_op("dropout", "rows=2,columns=8"));
}

#[test]
fn a_block_past_its_launch_bounds() {
    let edit = ("MOST_THREADS = 1024", "MOST_THREADS = 128");
    plant("layer_norm.cu", edit, "192 threads, and the limit is 128", || check_op("layer-norm", "rows=1,columns=768"));
}
