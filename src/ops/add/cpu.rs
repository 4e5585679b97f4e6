use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, rows_per_task, vectorize};
use crate::{Result, Tensor};

pub(super) fn add_into(cpu: &Cpu, sum: &mut Tensor, term: &Tensor) -> Result<()> {
    let (count, size, terms) = (term.count(), rows_per_task(1), term.elements());
    cpu.each(count, pieces(count, size).zip(sum.elements_mut().chunks(size)), |(range, mut sums)| {
        let terms = terms.slice(range.clone());
        vectorize!(cpu.simd, simd => for at in vector_starts(range.len()) {
            sums.store(sums.load(simd, at) + terms.load(simd, at), at);
        });
    });
    Ok(())
}
