//! How fast the processor can multiply and move memory right now, on all its threads.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::Instant;

use super::memory::Line;
use super::{Cpu, vectorize};
use crate::sync::lock;

/// Each sample lasts about a millisecond, which hides the time that a thread takes to wake.
const SPIN_ROUNDS: usize = 1500;
const STREAMED_BYTES_PER_THREAD: usize = 96 << 20;

impl Cpu {
    /// One sample of FLOP/s at the device's precision.
    pub(crate) fn sample_flops(&self) -> f64 {
        let start = Instant::now();
        let flops: usize = self.workers.broadcast(|_| self.prediction.spin(SPIN_ROUNDS)).into_iter().sum();
        flops as f64 / start.elapsed().as_secs_f64()
    }

    /// One sample of bytes a second within `lines`, through whichever cache holds them. Each thread adds
    /// half of its part to the other half: two reads for a write, and no line is fetched only to be overwritten.
    pub(crate) fn sample_bandwidth(&self, lines: &mut [Line]) -> f64 {
        let half = (lines.len() / (2 * self.threads())).max(1);
        let parts: Vec<_> = lines.chunks_exact_mut(2 * half).take(self.threads()).map(Mutex::new).collect();
        let bytes = 3 * half * size_of::<Line>();
        let stream = |passes: usize| {
            let start = Instant::now();
            self.workers.broadcast(|thread| {
                let Some(part) = parts.get(thread.index()) else { return };
                let mut part = lock(part);
                vectorize!(self.simd, simd => for _ in 0..passes {
                    let (sums, terms) = black_box(&mut **part).split_at_mut(half);
                    for (sum, term) in sums.iter_mut().zip(terms) {
                        sum.set(sum.floats(simd) + term.floats(simd));
                    }
                });
            });
            (passes * bytes * parts.len()) as f64 / start.elapsed().as_secs_f64()
        };
        let passes = STREAMED_BYTES_PER_THREAD.div_ceil(bytes);
        if passes > 1 {
            stream(2);
        }
        stream(passes)
    }

    /// The mean nanoseconds that a thread waits for a line which another has just written. It is several times
    /// longer between cores that share no cache, and a virtual machine's cores can move at any time.
    pub(crate) fn sample_handoff(&self) -> f64 {
        const LINES: usize = 512;
        let rings: Vec<_> = (0..self.threads()).map(|_| Mutex::new(vec![Line([0; 16]); LINES])).collect();
        let ring = |thread: usize| lock(&rings[thread % rings.len()]);
        // Each line names the next, in an order that visits them all and that no prefetcher follows.
        self.workers.broadcast(|thread| {
            (ring(thread.index()).iter_mut().enumerate())
                .for_each(|(at, line)| line.0[0] = ((at * 229 + 71) % LINES) as u32);
        });
        let waits = self.workers.broadcast(|thread| {
            let (lines, start) = (ring(thread.index() + 1), Instant::now());
            black_box((0..LINES).fold(0, |at, _| lines[at].0[0] as usize));
            start.elapsed().as_secs_f64()
        });
        1e9 * waits.iter().sum::<f64>() / (LINES * waits.len()) as f64
    }
}
