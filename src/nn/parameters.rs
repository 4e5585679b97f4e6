//! A model's parameters by name, and where their first values come from.

use rayon::prelude::*;

use super::{Layout, TensorFile};
use crate::random::{Key, Stream};
use crate::{Device, Parameter, Result, Tensor};

/// A parameter, and how files name it.
#[derive(Clone, Debug)]
pub struct NamedParameter {
    /// Its names and shape in a file.
    pub layout: Layout,
    /// The parameter.
    pub parameter: Parameter,
}

/// Parameters in the order in which they were made. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Parameters(Vec<NamedParameter>);

impl Parameters {
    /// Each parameter.
    pub fn iter(&self) -> impl Iterator<Item = &NamedParameter> {
        self.0.iter()
    }

    /// These, then the others.
    pub fn and(&self, others: &Self) -> Self {
        Self(self.iter().chain(others.iter()).cloned().collect())
    }

    /// Replaces every parameter's values with those in `file`.
    pub fn restore(&self, file: &TensorFile) -> Result<()> {
        self.iter().try_for_each(|NamedParameter { layout, parameter }| {
            let device = parameter.tensor().device().clone();
            parameter.set(file.read(&device, layout)?)
        })
    }
}

/// The values of a parameter that is not read from a file.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// All this value.
    Constant(f32),
    /// Normal around zero, with this standard deviation.
    Normal(f32),
    /// Uniform within plus and minus this.
    Uniform(f32),
    /// 1 in the columns from the first of these up to the second, and 0 in the others.
    OnesIn(usize, usize),
}

impl Start {
    /// PyTorch's usual start for a layer with this many inputs.
    pub(crate) fn for_inputs(inputs: usize) -> Self {
        Self::Uniform((inputs as f32).sqrt().recip())
    }
}

/// Gives a model its parameters as it is built, from a file or at random, and lists them.
pub struct Weights<'a> {
    device: &'a Device,
    source: Source<'a>,
    made: Parameters,
}

enum Source<'a> {
    File(&'a TensorFile),
    Shapes(&'a TensorFile),
    Random(Stream),
}

impl<'a> Weights<'a> {
    /// Reads every parameter from `file`. A missing one is an error.
    pub fn from_file(device: &'a Device, file: &'a TensorFile) -> Self {
        Self { device, source: Source::File(file), made: Parameters::default() }
    }

    /// Only checks that `file` has every parameter. Each one is empty, so a model that is built so takes no memory.
    pub(crate) fn checking(device: &'a Device, file: &'a TensorFile) -> Self {
        Self { device, source: Source::Shapes(file), made: Parameters::default() }
    }

    /// Draws every parameter from `key`.
    pub fn random(device: &'a Device, key: Key) -> Self {
        Self { device, source: Source::Random(key.stream()), made: Parameters::default() }
    }

    /// The parameter that stacks the `field` of each of `modules`, every one of them of this `shape`.
    pub fn parameter(&mut self, modules: &[String], field: &str, shape: &[usize], start: Start) -> Result<Parameter> {
        let names = modules.iter().map(|module| format!("{module}.{field}")).collect();
        let layout = Layout { names, shape: shape.to_vec() };
        let parameter = Parameter::new(match &mut self.source {
            Source::File(file) => file.read(self.device, &layout)?,
            Source::Shapes(file) => file.check(&layout).and_then(|()| Tensor::from_slice(self.device, 0, 0, &[]))?,
            Source::Random(keys) => draw(self.device, layout.tensor_shape(), start, keys.key())?,
        });
        self.made.0.push(NamedParameter { layout, parameter: parameter.clone() });
        Ok(parameter)
    }

    /// The parameters made since the last call.
    pub fn take(&mut self) -> Parameters {
        std::mem::take(&mut self.made)
    }
}

fn draw(device: &Device, (rows, columns): (usize, usize), start: Start, key: Key) -> Result<Tensor> {
    let fill_row = |(row, values): (usize, &mut [f32])| {
        let mut stream = key.child(row as u64).stream();
        values.iter_mut().enumerate().for_each(|(column, value)| {
            *value = match start {
                Start::Constant(value) => value,
                Start::Normal(deviation) => deviation * stream.normal(),
                Start::Uniform(bound) => bound * (2.0 * stream.uniform() - 1.0),
                Start::OnesIn(first, end) => (first..end).contains(&column).into(),
            }
        });
    };
    Tensor::filled_by(device, rows, columns, |values| {
        device.install(|| values.par_chunks_mut(columns.max(1)).enumerate().for_each(fill_row));
    })
}
