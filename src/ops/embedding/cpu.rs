use crate::device::cpu::vector::*;
use crate::device::cpu::{Cpu, row_tasks, vectorize};
use crate::{Result, Tensor};

pub(super) fn forward(cpu: &Cpu, lookups: &[(&Tensor, &[u32])], output: &mut Tensor) -> Result<()> {
    let columns = output.columns();
    cpu.each(lookups.len() * output.count(), row_tasks(output.f32s_mut(), columns), |(tokens, outputs)| {
        outputs.fill(0.0);
        for (table, ids) in lookups {
            let table = table.f32s();
            vectorize!(cpu.simd, simd => for (&id, output) in ids[tokens.clone()].iter().zip(outputs.chunks_mut(columns)) {
                add_to(simd, output, &table[id as usize * columns..][..columns]);
            });
        }
    });
    Ok(())
}

/// Each task owns some rows of the table and adds their tokens in order, so no sum depends on the threads.
pub(super) fn backward(cpu: &Cpu, gradient: &Tensor, ids: &[u32], table: &mut Tensor, add: bool) -> Result<()> {
    let (columns, gradients) = (gradient.columns(), gradient.f32s());
    let mut tokens: Vec<usize> = (0..ids.len()).collect();
    tokens.sort_by_key(|&token| ids[token]);
    let tokens_below = |row: usize| tokens.partition_point(|&token| (ids[token] as usize) < row);
    let elements = gradient.count() + if add { 0 } else { table.count() };
    cpu.each(elements, row_tasks(table.f32s_mut(), columns), |(rows, sums)| {
        if !add {
            sums.fill(0.0);
        }
        let tokens = &tokens[tokens_below(rows.start)..tokens_below(rows.end)];
        vectorize!(cpu.simd, simd => for &token in tokens {
            let sum = &mut sums[(ids[token] as usize - rows.start) * columns..][..columns];
            add_to(simd, sum, &gradients[token * columns..][..columns]);
        });
    });
    Ok(())
}
