//! Products, factorisations, SIMD and threads. The only home of `unsafe`.
//!
//! Each SIMD kernel has one body, written against [`simd::Lanes`]. [`Kernels`] compiles it here for
//! every instruction set and both float types, so a downstream crate neither recompiles it nor
//! needs a `target-cpu` flag.
#![allow(unsafe_code)]

mod active_set;
mod basis;
pub mod dense;
mod dispatch;
mod gather;
mod pack;
mod panel;
mod pricing;
mod projection;
mod pursuit;
mod simd;
mod sparse;
mod strips;
pub mod threads;
mod vector;
mod view;

pub use active_set::LassoGoal;
pub(crate) use dispatch::Kernels;
pub use dispatch::{SimdLevel, vectorized};
pub use panel::{Gram, Panel};
pub use pursuit::PursuitGoal;
pub use sparse::SparseColumns;
pub use strips::Projection;
pub use vector::{axpy, dot};
