// A draw from a normal distribution, and the distribution's divergence from N(0, 1), for each element.
#include "elements.cuh"

// Unlike fminf, the comparison keeps NaN.
DEVICE float deviation_of(float log_variance, float highest) {
    return expf(0.5f * (log_variance > highest ? highest : log_variance));
}

extern "C" __global__ void gaussian_forward(const float* means, const float* log_variances, const float* noise,
                                            float* draws, float* divergences, float highest, unsigned long long count) {
    Run<4> run = flat_run<4>(count);
    Floats<4> mean = load(means, run), log_variance = load(log_variances, run), draw = load(noise, run), divergence;
    EACH(i, 4) {
        float deviation = deviation_of(log_variance[i], highest);
        draw[i] = mean[i] + deviation * draw[i];
        divergence[i] = 0.5f * (mean[i] * mean[i] + (deviation * deviation - 1.0f - log_variance[i]));
    }
    store(draws, run, draw);
    store(divergences, run, divergence);
}

extern "C" __global__ void gaussian_backward(const float* means, const float* log_variances, const float* noise,
                                             const float* of_draws, const float* of_divergences, float* of_means,
                                             float* of_log_variances, float highest, unsigned long long count) {
    Run<4> run = flat_run<4>(count);
    Floats<4> mean = load(means, run), log_variance = load(log_variances, run), shift = load(noise, run);
    Floats<4> of_draw = load(of_draws, run), of_divergence = load(of_divergences, run), of_mean, of_log_variance;
    EACH(i, 4) {
        float deviation = deviation_of(log_variance[i], highest);
        of_mean[i] = of_draw[i] + of_divergence[i] * mean[i];
        of_log_variance[i] =
            0.5f * (of_draw[i] * shift[i] * deviation + of_divergence[i] * (deviation * deviation - 1.0f));
    }
    store(of_means, run, of_mean);
    store(of_log_variances, run, of_log_variance);
}
