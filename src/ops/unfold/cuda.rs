use crate::device::cuda::Gpu;
use crate::{Result, Sequences, Tensor};

pub(super) fn forward(
    gpu: &Gpu,
    input: &Tensor,
    sequences: &Sequences,
    width: usize,
    output: &mut Tensor,
) -> Result<()> {
    let (rows, columns) = input.shape();
    let kernel = gpu.kernel("unfold", "unfold_forward")?.threads(rows * columns.div_ceil(4));
    kernel.launch((input, &gpu.upload(sequences.offsets())?, output, (sequences.count(), columns, width)))
}

pub(super) fn backward(
    gpu: &Gpu,
    gradient: &Tensor,
    sequences: &Sequences,
    width: usize,
    sums: &mut Tensor,
) -> Result<()> {
    let (rows, columns) = sums.shape();
    let kernel = gpu.kernel("unfold", "unfold_backward")?.threads(rows * columns.div_ceil(4));
    kernel.launch((gradient, &gpu.upload(sequences.offsets())?, sums, (sequences.count(), columns, width)))
}
