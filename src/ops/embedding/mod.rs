//! Rows looked up in tables and summed. With one table it is a gather.

pub mod cases;
mod cpu;
mod cuda;
pub mod reference;

use crate::device::{Work, dispatch};
use crate::error::ensure;
use crate::{DataType, Error, Result, Tape, Tensor};

/// Row `t` of the result is the sum of row `ids[t]` of each f32 table. Every id is checked first.
pub fn embedding(tape: &mut Tape, lookups: &[(&Tensor, &[u32])]) -> Result<Tensor> {
    let (first, first_ids) = lookups.first().ok_or_else(|| Error::Invalid("an embedding needs a table".into()))?;
    let (device, tokens, columns) = (first.device(), first_ids.len(), first.columns());
    for (table, ids) in lookups {
        table.require("an embedding table", device, (table.rows(), columns))?;
        ensure!(ids.len() == tokens, "one table is given {tokens} ids and another {}", ids.len());
        if let Some(id) = ids.iter().find(|&&id| id as usize >= table.rows()) {
            return Err(Error::Invalid(format!("the id {id} is outside a table of {} rows", table.rows())));
        }
    }
    let mut output = Tensor::unwritten(device, tokens, columns, DataType::F32)?;
    let work = Work::forward("embedding", lookups.len() * output.count(), (lookups.len() + 1) * output.bytes());
    dispatch!(device, work, forward(lookups, &mut output))?;

    let saved: Vec<_> = lookups.iter().map(|&(table, ids)| (table.clone(), ids.to_vec())).collect();
    Ok(tape.record(lookups.iter().map(|lookup| lookup.0), output, move |gradient| {
        saved.iter().try_for_each(|(table, ids)| {
            table.write_gradient(|sum, add| {
                let bytes = 2 * gradient.bytes() + if add { 0 } else { sum.bytes() };
                dispatch!(
                    table.device(),
                    Work::backward("embedding", gradient.count(), bytes),
                    backward(&gradient, ids, sum, add)
                )
            })
        })
    }))
}
