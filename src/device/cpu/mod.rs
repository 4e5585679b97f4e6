//! The CPU back end: its threads, its memory, vector maths and the matrix product.

#[cfg(target_arch = "x86_64")]
mod avx512;
pub(crate) mod gemm;
mod instruction_set;
pub(crate) mod math;
pub(crate) mod memory;
mod peak;
pub(crate) mod vector;

use std::ops::Range;
use std::sync::Mutex;

pub use instruction_set::InstructionSet;
pub(crate) use instruction_set::{SimdLevel, vectorize};

use super::pool::{Block, Pool};
use super::{DeviceOptions, Precision};
use crate::error::ensure;
use crate::sync::lock;
use crate::{Error, Result};
use gemm::Gemm;
use vector::{add_to, pieces};

/// Touching fewer elements than this takes less time than waking a thread.
const ELEMENTS_PER_THREAD: usize = 1 << 15;
const MOST_THREADS: usize = 1024;

pub(crate) struct Cpu {
    pub(crate) simd: SimdLevel,
    pub(super) precision: Precision,
    /// The small products inside kernels.
    pub(crate) gemm: Gemm,
    /// The products of a linear layer in training.
    linear: Gemm,
    /// The product of a linear layer whose weight lasts.
    pub(crate) prediction: Gemm,
    pub(super) pool: Pool,
    workers: rayon::ThreadPool,
    poison: bool,
}

impl Cpu {
    pub(super) fn open(options: &DeviceOptions) -> Result<Self> {
        let simd = SimdLevel::choose(options.instruction_set)?;
        let threads = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        ensure!((1..=MOST_THREADS).contains(&threads), "threads must be from 1 to {MOST_THREADS}, not {threads}");
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|index| format!("xinhuo-{index}"))
            .build()
            .map_err(|error| Error::Device(format!("cannot start {threads} threads: {error}")))?;
        let precision = options.precision.unwrap_or_else(|| gemm::fastest_precision(simd));
        let trained = if precision == Precision::Int8 { gemm::fastest_precision(simd) } else { precision };
        let small = if trained == Precision::Mixed { Precision::Bf16 } else { trained };
        let [gemm, linear, prediction] = [small, trained, precision].map(|precision| Gemm::new(simd, precision));
        Ok(Self { simd, precision, gemm, linear, prediction, pool: Pool::default(), workers, poison: options.poison })
    }

    pub(crate) fn threads(&self) -> usize {
        self.workers.current_num_threads()
    }

    pub(super) fn install<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        self.workers.install(job)
    }

    /// Runs `run` on each task, on as many threads as a job that touches `elements` in all can use.
    ///
    /// Tasks start in order, each on the first thread that is free. For results that do not depend on
    /// the thread count, no sum may be cut at a place that does.
    pub(crate) fn each<T>(&self, elements: usize, tasks: impl Iterator<Item = T> + Send, run: impl Fn(T) + Sync) {
        let most_tasks = tasks.size_hint().1.unwrap_or(usize::MAX);
        let threads = self.threads().min(most_tasks).min(elements / ELEMENTS_PER_THREAD);
        let tasks = Mutex::new(tasks);
        let next = || lock(&tasks).next();
        self.on_threads(threads, &|| std::iter::from_fn(next).for_each(&run));
    }

    /// [`each`](Self::each) for `count` tasks that each add to a row of `width` zeros of their own.
    /// Returns the sum of those rows, taken in order.
    pub(crate) fn sum_of_tasks<T>(
        &self,
        elements: usize,
        count: usize,
        width: usize,
        tasks: impl Iterator<Item = T> + Send,
        run: impl Fn(T, &mut [f32]) + Sync,
    ) -> Result<Block> {
        let (mut parts, mut total) = (self.allocate(count * width * 4)?, self.allocate(width * 4)?);
        self.each(elements, tasks.zip(self.view_mut(&mut parts).chunks_mut(width)), |(task, part)| {
            part.fill(0.0);
            run(task, part);
        });
        let (parts, sums) = (self.view::<f32>(&parts), self.view_mut(&mut total));
        sums.fill(0.0);
        vectorize!(self.simd, simd => for part in parts.chunks(width) {
            add_to(simd, sums, part);
        });
        Ok(total)
    }

    fn on_threads(&self, threads: usize, job: &(dyn Fn() + Sync)) {
        if threads <= 1 {
            return job();
        }
        self.workers.in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| job()));
            job();
        });
    }
}

/// How many rows of a matrix make a task of an elementwise kernel. It depends on nothing but the
/// width, so sums over each task's rows are the same for any thread count.
pub(crate) fn rows_per_task(columns: usize) -> usize {
    (ELEMENTS_PER_THREAD / columns.max(1)).max(1)
}

/// The rows of each task, with its part of a row-major matrix.
pub(crate) fn row_tasks(matrix: &mut [f32], columns: usize) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
    let (columns, size) = (columns.max(1), rows_per_task(columns));
    pieces(matrix.len() / columns, size).zip(matrix.chunks_mut(size * columns))
}

/// Each of the items, or `None` for ever: an output that may be absent, ready to zip with the tasks.
pub(crate) fn optional<I: Iterator>(mut items: Option<I>) -> impl Iterator<Item = Option<I::Item>> {
    std::iter::repeat_with(move || items.as_mut()?.next())
}
