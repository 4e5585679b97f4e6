//! Sorts the batch, chooses between the persistent and the step kernels of `lstm.cu`, and launches them.

use bytemuck::{Pod, Zeroable};

use super::{Direction, GATES, Layer};
use crate::device::cuda::{ByValue, Gpu, Pointer};
use crate::error::ensure;
use crate::{Result, Tensor};

// As in `lstm.cu`.
const TILE_ROWS: usize = 16;
const SLICE_UNITS: usize = 16;
const CHUNK_BYTES: usize = 64;
const WORD_BYTES: usize = 16;
const PARTS_BYTES: usize = 18_432;
const COUNTER_STRIDE: usize = 32;

/// `Member` in `lstm.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Member {
    sequence: i32,
    first_token: i32,
    length: i32,
    unused: i32,
}

/// `Layer` in `lstm.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LayerArgument {
    tensors: [[u64; 4]; 2],
    members: u64,
    packed_weights: u64,
    exchange: u64,
    counters: u64,
    units: i32,
    directions: i32,
    tiles: i32,
    chunks: i32,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Forward,
    Backward,
}

pub(super) fn forward(
    gpu: &Gpu,
    layer: &mut Layer,
    first: [Option<&Tensor>; 2],
    outputs: &mut [Tensor; 3],
) -> Result<()> {
    let [first_hidden, first_cell] = first.map(Pointer::device_address);
    let [hidden, last_hidden, last_cell] = outputs.each_mut().map(Pointer::device_address);
    run(gpu, layer, Pass::Forward, [first_hidden, first_cell, hidden, last_hidden, last_cell])
}

pub(super) fn backward(
    gpu: &Gpu,
    layer: &mut Layer,
    gradients: &[Option<Tensor>; 3],
    [first_hidden, first_cell]: &mut [Option<Tensor>; 2],
) -> Result<()> {
    let [hidden, last_hidden, last_cell] = gradients.each_ref().map(|gradient| gradient.as_ref().device_address());
    let mut spare = gpu.scratch::<f32>(layer.sequences.count() * layer.directions.len() * layer.units)?;
    let cell = first_cell.as_mut().map_or(&mut spare, Tensor::block_mut).device_address();
    run(gpu, layer, Pass::Backward, [hidden, last_hidden, last_cell, first_hidden.as_mut().device_address(), cell])
}

/// The sequences in whole tiles, longest first.
fn members(layer: &Layer) -> Result<Vec<Member>> {
    let (count, tokens) = (layer.sequences.count(), layer.sequences.tokens());
    ensure!(count.max(tokens) < 1 << 30, "an LSTM on a GPU takes fewer than 2^30 tokens and sequences at once");
    let member = |(sequence, rows): (usize, std::ops::Range<usize>)| Member {
        sequence: sequence as i32,
        first_token: rows.start as i32,
        length: rows.len() as i32,
        unused: 0,
    };
    let mut members: Vec<_> = layer.sequences.ranges().enumerate().map(member).collect();
    members.sort_by_key(|member| std::cmp::Reverse(member.length));
    members.resize(count.next_multiple_of(TILE_ROWS), Member { length: -1, ..Member::zeroed() });
    Ok(members)
}

/// `Direction` in `lstm.cu`.
fn addresses(direction: &mut Direction) -> [u64; 4] {
    let saved = direction.saved.as_mut().map(|saved| [&mut saved.carries, &mut saved.previous]);
    let [carries, previous] = saved.map_or([0; 2], |saved| saved.map(Pointer::device_address));
    [(&direction.weight).device_address(), (&mut direction.gates).device_address(), carries, previous]
}

/// `states` are the members of `Forward` or `Backward` in `lstm.cu`.
fn run(gpu: &Gpu, layer: &mut Layer, pass: Pass, states: [u64; 5]) -> Result<()> {
    let (members, units, directions) = (members(layer)?, layer.units, layer.directions.len());
    let Some(longest) = members.first().map(|member| member.length) else { return Ok(()) };
    let (name, depth, columns) = match pass {
        Pass::Forward => ("forward", units, GATES * SLICE_UNITS),
        Pass::Backward => ("backward", GATES * units, SLICE_UNITS),
    };
    let kernel = |kind| gpu.kernel("lstm", &format!("lstm_{kind}_{name}_{}", gpu.precision));
    let (tiles, slices) = (members.len() / TILE_ROWS, units.div_ceil(SLICE_UNITS));
    let chunks = (depth * gpu.precision.operand_bytes()).div_ceil(CHUNK_BYTES);
    let slice_bytes = chunks * columns * CHUNK_BYTES;

    let sorted = gpu.upload(&members)?;
    let packed_weights = gpu.allocate(directions * slices * slice_bytes)?;
    let exchange = gpu.zeros::<[u8; CHUNK_BYTES]>(2 * directions * members.len() * chunks)?;
    let counters = gpu.zeros::<u32>(directions * tiles * COUNTER_STRIDE)?;
    let layer = LayerArgument {
        tensors: [0, 1].map(|direction| layer.directions.get_mut(direction).map_or([0; 4], addresses)),
        members: sorted.device_address(),
        packed_weights: packed_weights.device_address(),
        exchange: exchange.device_address(),
        counters: counters.device_address(),
        units: units as i32,
        directions: directions as i32,
        tiles: tiles as i32,
        chunks: chunks as i32,
    };
    let blocks = (slice_bytes / WORD_BYTES).div_ceil(TILE_ROWS * SLICE_UNITS);
    kernel("pack")?.grid_3d([blocks, slices, directions]).launch(ByValue(layer))?;

    // A team is a block for each slice, and all its blocks must be running at once.
    let persistent = kernel("persistent")?.shared_bytes(PARTS_BYTES + slice_bytes).cooperative();
    let teams = if gpu.info.cooperative_launch { persistent.resident_blocks()? / slices } else { 0 };
    if teams > 0 {
        let together = directions.min(teams);
        let persistent = persistent.grid_3d([tiles.min(teams / together), slices, together]);
        let mut first_directions = (0..directions).step_by(together);
        return first_directions.try_for_each(|first| persistent.launch((ByValue(layer), ByValue(states), first)));
    }
    let one_step = kernel("step")?.shared_bytes(PARTS_BYTES);
    (0..=longest).try_for_each(|round| {
        let step = if pass == Pass::Forward { round - 1 } else { longest - 1 - round };
        let running = members.partition_point(|member| member.length > step).div_ceil(TILE_ROWS);
        one_step.clone().grid_3d([running, slices, directions]).launch((ByValue(layer), ByValue(states), step))
    })
}
