//! Writing tensors to a safetensors file one at a time, so that no second copy of a model is held.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::Serialize;

use super::{Layout, NOTE_KEY, Parameters};
use crate::error::ensure;
use crate::{Error, Result, Tensor};

/// The tensors of a file to be. The same tensors give the same bytes.
#[derive(Default)]
pub struct TensorWriter {
    tensors: Vec<(Layout, Tensor)>,
}

impl TensorWriter {
    /// Starts with the present values of these parameters.
    pub fn of(parameters: &Parameters) -> Self {
        Self { tensors: parameters.iter().map(|named| (named.layout.clone(), named.parameter.tensor())).collect() }
    }

    /// Adds a tensor.
    pub fn add(&mut self, layout: Layout, tensor: Tensor) {
        self.tensors.push((layout, tensor));
    }

    /// Writes a file that transformers accepts. A value that is not finite is an error.
    pub fn write(&self, path: &Path) -> Result<()> {
        self.write_with(path, "format", "pt".into())
    }

    /// Writes a file that carries `note` as JSON in its header.
    pub fn write_with_note(&self, path: &Path, note: &impl Serialize) -> Result<()> {
        self.write_with(path, NOTE_KEY, serde_json::to_string(note).map_err(|error| Error::file(path, error))?)
    }

    /// The metadata has a single entry, as several would come out in any order.
    fn write_with(&self, path: &Path, key: &str, value: String) -> Result<()> {
        let mut parts = Vec::new();
        let mut end = 0;
        for (layout, tensor) in &self.tensors {
            ensure!(tensor.shape() == layout.tensor_shape(), "{tensor:?} does not have the layout {layout:?}");
            for name in &layout.names {
                let data_offsets = (end, end + layout.part_length() * size_of::<f32>());
                parts.push((name.clone(), TensorInfo { dtype: Dtype::F32, shape: layout.shape.clone(), data_offsets }));
                end = data_offsets.1;
            }
        }
        let metadata = Metadata::new(Some(HashMap::from([(key.to_owned(), value)])), parts);
        let metadata = metadata.map_err(|error| Error::file(path, error))?;
        let mut header = serde_json::to_vec(&metadata).map_err(|error| Error::file(path, error))?;
        header.resize(header.len().next_multiple_of(8), b' ');

        let failed = |error| Error::file(path, error);
        let mut file = BufWriter::new(File::create(path).map_err(failed)?);
        file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat()).map_err(failed)?;
        for (layout, tensor) in &self.tensors {
            let values = tensor.values()?;
            let finite = values.iter().fold(true, |finite, value| finite & value.is_finite());
            ensure!(finite, "{} holds NaN or infinity, so the weights were not saved", layout.names.join(", "));
            file.write_all(bytemuck::cast_slice(&values)).map_err(failed)?;
        }
        file.flush().map_err(failed)
    }
}
