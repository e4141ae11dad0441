//! The float types.

use crate::kernel::Kernels;

/// `f32` or `f64`. Sealed.
///
/// Input must be finite and within ±10¹⁵ for `f32`, or ±10¹⁰⁰ for `f64`, so that sums of squares
/// stay finite. Statistics and dictionary updates are always in `f64`.
pub trait Real: nalgebra::RealField + Copy + Kernels {}

impl Real for f32 {}
impl Real for f64 {}
