//! Launches `kernels/crf.cu`: one block for each sequence, as far as memory allows.

use bytemuck::{Pod, Zeroable};

use super::chains::{Chains, GoldSteps};
use crate::device::cuda::{Argument, ByValue, Gpu, Pointer, WARP};
use crate::{DataType, Result, Tensor};

const HISTORY_VECTORS: usize = 3;
const MOST_THREADS: usize = 1024;
/// A thread's share of the tags, until the block is full.
const TAGS_PER_THREAD: usize = 8;
/// Each block has its own copy of the transitions' gradient. All copies together hold at most this many values.
const MOST_COUNTS: usize = 1 << 24;
const MOST_BLOCKS: usize = 1024;
/// The kernels' static shared memory.
const RESERVED_BYTES: usize = 1024;

/// `Problem` in `crf.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Problem {
    addresses: [u64; 6],
    sizes: [u32; 4],
}

/// It depends on the shape alone, and so does the order of every sum.
fn blocks(chains: &Chains) -> usize {
    chains.steps.count().clamp(1, MOST_BLOCKS).min(MOST_COUNTS / chains.transitions.count())
}

fn launch(gpu: &Gpu, kernel: &str, chains: &Chains, history: &Tensor, arguments: impl Argument) -> Result<()> {
    let tags = chains.tags;
    let lanes = tags.div_ceil(TAGS_PER_THREAD).next_power_of_two().min(1 << (MOST_THREADS / tags).ilog2());
    let threads = (tags * lanes).next_multiple_of(WARP);
    let (vectors, tables) = (7 * tags, 2 * tags.div_ceil(lanes) * threads);
    let fits = 4 * (vectors + tables) + RESERVED_BYTES <= gpu.info.max_shared_bytes;
    let overflow = (!fits).then(|| gpu.scratch::<f32>(blocks(chains) * tables)).transpose()?;
    let allowed = chains.allowed.as_ref().map(|allowed| gpu.upload::<u8>(bytemuck::cast_slice(allowed.flags())));
    let (allowed, offsets, rows) =
        (allowed.transpose()?, gpu.upload(chains.steps.offsets())?, gpu.upload(&chains.rows)?);
    let problem = Problem {
        addresses: [
            chains.transitions.device_address(),
            allowed.as_ref().device_address(),
            offsets.device_address(),
            rows.device_address(),
            history.device_address(),
            overflow.as_ref().device_address(),
        ],
        sizes: [chains.steps.count(), tags, lanes, history.columns() / HISTORY_VECTORS].map(|size| size as u32),
    };
    let shared_bytes = 4 * (vectors + if fits { tables } else { 0 });
    let kernel = gpu.kernel("crf", kernel)?.grid(blocks(chains)).block(threads).shared_bytes(shared_bytes);
    kernel.launch((ByValue(problem), arguments))
}

pub(super) fn forward(
    gpu: &Gpu,
    emissions: &Tensor,
    chains: &Chains,
    gold: &GoldSteps,
    losses: &mut Tensor,
) -> Result<Tensor> {
    let (tags, weights) = (gpu.upload(&gold.tags)?, gpu.upload(&gold.weights)?);
    let history = chains.history(HISTORY_VECTORS)?;
    launch(gpu, "crf_forward", chains, &history, (emissions, &tags, &weights, losses))?;
    Ok(history)
}

pub(super) fn backward(
    gpu: &Gpu,
    chains: &Chains,
    gold: &GoldSteps,
    history: &Tensor,
    gradient: &Tensor,
    [slopes, counts]: [&mut Tensor; 2],
) -> Result<()> {
    let (tags, weights) = (gpu.upload(&gold.tags)?, gpu.upload(&gold.weights)?);
    let mut by_block = Tensor::unwritten(counts.device(), blocks(chains), counts.count(), DataType::F32)?;
    launch(gpu, "crf_backward", chains, history, (&tags, &weights, gradient, slopes, &mut by_block))?;
    gpu.sum_columns(&by_block, counts)
}

pub(super) fn marginals(gpu: &Gpu, emissions: &Tensor, chains: &Chains, result: &mut Tensor) -> Result<()> {
    launch(gpu, "crf_marginals", chains, &chains.history(HISTORY_VECTORS)?, (emissions, result))
}

pub(super) fn best_paths(gpu: &Gpu, emissions: &Tensor, chains: &Chains, paths: &mut Tensor) -> Result<()> {
    launch(gpu, "crf_viterbi", chains, &chains.history(HISTORY_VECTORS)?, (emissions, paths))
}
