use crate::device::cuda::Gpu;
use crate::{Result, Sequences, Tensor};

/// A batch has few sequences, and small blocks spread them over more multiprocessors.
const THREADS: usize = 64;

pub(super) fn forward(
    gpu: &Gpu,
    input: &Tensor,
    sequences: &Sequences,
    output: &mut Tensor,
    offset: usize,
) -> Result<()> {
    let ((count, stride), columns) = (output.shape(), input.columns());
    let kernel = gpu.kernel("max_pool", "max_pool_forward")?.block(THREADS).threads(count * columns);
    kernel.launch((input, &gpu.upload(sequences.offsets())?, output, (count, columns, stride, offset)))
}

pub(super) fn backward(
    gpu: &Gpu,
    input: &Tensor,
    sequences: &Sequences,
    [maxima, gradient]: [&Tensor; 2],
    offset: usize,
    spread: &mut Tensor,
) -> Result<()> {
    let ((count, stride), columns) = (maxima.shape(), input.columns());
    let kernel = gpu.kernel("max_pool", "max_pool_backward")?.block(THREADS).threads(count * columns);
    kernel.launch((
        input,
        &gpu.upload(sequences.offsets())?,
        maxima,
        gradient,
        spread,
        (count, columns, stride, offset),
    ))
}
