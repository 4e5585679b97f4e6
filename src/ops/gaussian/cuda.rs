use super::HIGHEST_LOG_VARIANCE;
use crate::device::cuda::Gpu;
use crate::{Result, Tensor};

pub(super) fn forward(gpu: &Gpu, inputs: &[Tensor; 3], [draws, divergences]: &mut [Tensor; 2]) -> Result<()> {
    let [mean, log_variance, noise] = inputs;
    let kernel = gpu.kernel("gaussian", "gaussian_forward")?.threads(mean.count().div_ceil(4));
    kernel.launch(((mean, log_variance, noise), draws, divergences, HIGHEST_LOG_VARIANCE, mean.count() as u64))
}

pub(super) fn backward(
    gpu: &Gpu,
    [mean, log_variance, noise]: &[Tensor; 3],
    [of_draws, of_divergences]: &[Tensor; 2],
    [of_means, of_log_variances]: &mut [Tensor; 2],
) -> Result<()> {
    let kernel = gpu.kernel("gaussian", "gaussian_backward")?.threads(mean.count().div_ceil(4));
    let gradients = (of_draws, of_divergences, of_means, of_log_variances);
    kernel.launch(((mean, log_variance, noise), gradients, HIGHEST_LOG_VARIANCE, mean.count() as u64))
}
