//! Loading sixteen scattered numbers: the one operation that pulp does not offer portably.

use super::simd::{Float, LANES, Pack};

pub trait Gather<T: Float>: Copy {
    /// # Safety
    /// Every index must lie within `values`, and below 2³¹.
    #[inline(always)]
    unsafe fn gather(self, values: &[T], indices: &[u32; LANES]) -> Pack<T> {
        let mut pack = Pack::ZERO;
        for (lane, &index) in pack.0.iter_mut().zip(indices) {
            *lane = values[index as usize];
        }
        pack
    }
}

impl<T: Float> Gather<T> for pulp::Scalar128b {}
#[cfg(target_arch = "aarch64")]
impl<T: Float> Gather<T> for pulp::aarch64::Neon {}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::*;

    macro_rules! gather {
        ($simd:ty, $float:ty, [$register:ty; $count:expr], $offsets:ty, |$base:ident, $at:ident| $load:expr) => {
            impl Gather<$float> for $simd {
                #[inline(always)]
                unsafe fn gather(self, values: &[$float], indices: &[u32; LANES]) -> Pack<$float> {
                    debug_assert!(indices.iter().all(|&index| (index as usize) < values.len()));
                    let offsets: [$offsets; $count] = bytemuck::cast(*indices);
                    let mut registers: [$register; $count] = bytemuck::Zeroable::zeroed();
                    for i in 0..$count {
                        let ($base, $at) = (values.as_ptr(), offsets[i]);
                        // SAFETY: `self` proves the instruction set; the caller vouches for the indices.
                        registers[i] = unsafe { $load };
                    }
                    bytemuck::cast(registers)
                }
            }
        };
    }
    gather!(pulp::x86::V4, f32, [__m512; 1], __m512i, |base, at| _mm512_i32gather_ps::<4>(
        at, base
    ));
    gather!(pulp::x86::V4, f64, [__m512d; 2], __m256i, |base, at| _mm512_i32gather_pd::<8>(
        at, base
    ));
    gather!(pulp::x86::V3, f32, [__m256; 2], __m256i, |base, at| _mm256_i32gather_ps::<4>(
        base, at
    ));
    gather!(pulp::x86::V3, f64, [__m256d; 4], __m128i, |base, at| _mm256_i32gather_pd::<8>(
        base, at
    ));
}
