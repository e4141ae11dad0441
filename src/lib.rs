//! x
#[macro_use]
mod macros;
pub mod coder;
mod codes;
mod convergence;
mod dictionary;
mod error;
mod kernel;
mod matrix;
mod random;
mod real;
mod require;
mod slot;
#[cfg(feature = "serde")]
mod tensor;
pub use nalgebra;
pub use {
    coder::{Encoder, Lasso},
    codes::*,
    convergence::*,
    dictionary::Dictionary,
    error::*,
    kernel::SimdLevel,
    matrix::{columns, normalize_columns},
    real::Real,
};
