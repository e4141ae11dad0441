//! Matrices in safetensors files. The rows of a tensor are the columns of its matrix: the same bytes.

use std::path::{Path, PathBuf};

use jdl::Real;
use jdl::nalgebra::DMatrix;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};

use crate::cli::Outcome;

pub struct Tensors {
    path: PathBuf,
    bytes: Vec<u8>,
}

fn dtype<T>() -> Dtype {
    if size_of::<T>() == size_of::<f32>() { Dtype::F32 } else { Dtype::F64 }
}

impl Tensors {
    pub fn read(path: &Path) -> Outcome<Self> {
        Ok(Self {
            path: path.into(),
            bytes: std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?,
        })
    }

    fn tensor(&self, name: &str) -> Outcome<TensorView<'_>> {
        let tensor = SafeTensors::deserialize(&self.bytes).and_then(|tensors| tensors.tensor(name));
        Ok(tensor.map_err(|error| format!("{}: {error}", self.path.display()))?)
    }

    pub fn dtype(&self, name: &str) -> Outcome<Dtype> {
        Ok(self.tensor(name)?.dtype())
    }

    pub fn matrix<T: Real>(&self, name: &str) -> Outcome<DMatrix<T>> {
        let tensor = self.tensor(name)?;
        match *tensor.shape() {
            [columns, rows] if tensor.dtype() == dtype::<T>() => Ok(DMatrix::from_iterator(
                rows,
                columns,
                tensor.data().chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned),
            )),
            ref shape => Err(format!(
                "{}: `{name}` is {} {shape:?}, but must be a matrix of {}",
                self.path.display(),
                tensor.dtype(),
                dtype::<T>()
            ))?,
        }
    }
}

pub fn write<T: Real>(path: &Path, name: &str, matrix: &DMatrix<T>) -> Outcome {
    let tensor = TensorView::new(
        dtype::<T>(),
        vec![matrix.ncols(), matrix.nrows()],
        bytemuck::cast_slice(matrix.as_slice()),
    )?;
    Ok(std::fs::write(path, safetensors::serialize([(name, tensor)], None)?)
        .map_err(|error| format!("{}: {error}", path.display()))?)
}
