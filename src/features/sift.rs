//! Dense SIFT.

use std::f32::consts::FRAC_1_SQRT_2;

use nalgebra::DMatrix;

use super::image::Image;
use super::resize::{self, Plane};
use super::{Descriptors, FeatureExtractor};
use crate::error::Result;
use crate::kernel::{axpy, dot, vectorized};
use crate::require;

const ORIENTATIONS: usize = 8;
/// Cells along a side of a patch.
const CELLS: usize = 4;
const DIMENSION: usize = CELLS * CELLS * ORIENTATIONS;

/// A Gaussian of σ = 0.8, and its derivative.
const SMOOTHING: [f32; 5] = [0.02193, 0.22851, 0.49912, 0.22851, 0.02193];
const DERIVATIVE: [f32; 5] = [-0.46405, -0.53595, 0.0, 0.53595, 0.46405];
/// No entry may exceed this before the last normalisation, which tames strong edges.
const CLAMP: f32 = 0.2;
/// A raw norm below this is rounding, not a gradient.
const NO_GRADIENT: f32 = 1e-4;

/// What becomes of a patch with little contrast: one whose raw descriptor has a norm under 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
#[non_exhaustive]
pub enum FlatPatches {
    /// It is only clamped, so that it stays short and its noise is not magnified.
    #[default]
    Short,
    /// It is scaled to unit norm like any other, as the paper's text has it. Zero stays zero.
    Unit,
}

/// SIFT descriptors (Lowe, 1999) of square patches on a regular grid, centred on the picture.
///
/// Each has 4 × 4 cells, row by row, of 8 orientations: 128 values. A pixel gives orientation θₖ
/// its gradient's magnitude × max(0, cos(θ − θₖ))⁹, shared bilinearly among the cells. The result
/// is normalised, clamped at 0.2 and normalised again. The defaults are the paper's.
///
/// ```
/// use jdl::features::{DenseSift, FeatureExtractor, Image};
///
/// let stripes = Image::from_bytes(28, 16, (0..28 * 16).map(|i| (i % 7 * 40) as u8).collect())?;
/// let descriptors = DenseSift::default().extract(&stripes)?;
/// assert_eq!(descriptors.matrix().shape(), (128, 3));
/// # Ok::<(), jdl::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub struct DenseSift {
    patch: usize,
    step: usize,
    max_side: usize,
    flat_patches: FlatPatches,
}

impl Default for DenseSift {
    fn default() -> Self {
        Self { patch: 16, step: 6, max_side: 300, flat_patches: FlatPatches::default() }
    }
}

impl DenseSift {
    setters! {
        /// The side of a patch in pixels, at least 4. Default 16.
        patch: usize,
        /// The pixels between patches. Default 6.
        step: usize,
        /// Larger pictures are first shrunk, bicubically, to this width or height. Default 300.
        max_side: usize,
        /// The treatment of patches with little contrast. Default [`FlatPatches::Short`].
        flat_patches: FlatPatches,
    }

    /// The first pixel of each patch along a side.
    fn starts(&self, length: usize) -> impl ExactSizeIterator<Item = usize> + Clone + use<> {
        let room = length - self.patch;
        (room % self.step / 2..room + 1).step_by(self.step)
    }

    /// For each cell along a side, the (pixel, weight) pairs that feed it.
    fn windows(&self) -> [Vec<(usize, f32)>; CELLS] {
        let size = self.patch as f32 / CELLS as f32;
        std::array::from_fn(|cell| {
            let centre = size * (cell as f32 + 0.5) - 0.5;
            (0..self.patch)
                .map(|pixel| (pixel, 1.0 - (pixel as f32 - centre).abs() / size))
                .filter(|tap| tap.1 > 0.0)
                .collect()
        })
    }

    /// Fills one descriptor for each patch, row by row.
    #[inline(always)]
    fn describe(&self, grey: &Plane, descriptors: &mut [[f32; DIMENSION]]) {
        let (width, windows) = (grey.width, self.windows());
        let mut gradients = Gradients::new(width);
        // The responses of the rows under the present patches, as a ring.
        let mut responses = vec![[0.0; ORIENTATIONS]; self.patch * width];
        let mut band = vec![[0.0; ORIENTATIONS]; width];
        let mut next_row = 0;
        for (top, descriptors) in
            self.starts(grey.height).zip(descriptors.chunks_exact_mut(self.starts(width).len()))
        {
            for y in next_row.max(top)..top + self.patch {
                gradients.respond(grey, y, &mut responses[y % self.patch * width..][..width]);
            }
            next_row = top + self.patch;
            for (cell_row, down) in windows.iter().enumerate() {
                band.fill([0.0; ORIENTATIONS]);
                for &(y, weight) in down {
                    axpy(
                        band.as_flattened_mut(),
                        weight,
                        responses[(top + y) % self.patch * width..][..width].as_flattened(),
                    );
                }
                for (left, descriptor) in self.starts(width).zip(&mut *descriptors) {
                    for (cell, across) in
                        descriptor.as_chunks_mut().0[cell_row * CELLS..].iter_mut().zip(&windows)
                    {
                        let mut sum = [0.0; ORIENTATIONS];
                        for &(x, weight) in across {
                            axpy(&mut sum, weight, &band[left + x]);
                        }
                        *cell = sum;
                    }
                }
            }
            for descriptor in descriptors {
                self.normalize(descriptor);
            }
        }
    }

    #[inline(always)]
    fn normalize(&self, descriptor: &mut [f32; DIMENSION]) {
        let norm = dot(descriptor, descriptor).sqrt();
        let short = norm < 1.0 && self.flat_patches == FlatPatches::Short;
        let scale = if norm < NO_GRADIENT {
            0.0
        } else if short {
            1.0
        } else {
            norm.recip()
        };
        for value in &mut *descriptor {
            *value = if *value * scale > CLAMP { CLAMP } else { *value * scale };
        }
        if !short && scale > 0.0 {
            let scale = dot(descriptor, descriptor).sqrt().recip();
            descriptor.iter_mut().for_each(|value| *value *= scale);
        }
    }
}

impl FeatureExtractor for DenseSift {
    type Input = Image;
    type Scalar = f32;

    fn check(&self) -> Result<()> {
        require::at_least("patch", self.patch, CELLS)?;
        require::at_least("step", self.step, 1)?;
        require::at_least("max_side", self.max_side, self.patch)
    }

    fn extract(&self, image: &Image) -> Result<Descriptors<f32>> {
        self.check()?;
        let (width, height) = resize::shrunk_size(image, self.max_side);
        if width.min(height) < self.patch {
            let shrunk = if width == image.width() && height == image.height() {
                String::new()
            } else {
                format!(", or {width} × {height} once shrunk")
            };
            require::data(
                false,
                format_args!(
                    "the image is {} × {}{shrunk}, but each side must be at least {} pixels",
                    image.width(),
                    image.height(),
                    self.patch
                ),
            )?;
        }
        let grey = resize::shrunk_grey(image, (width, height));
        let centre =
            |start: usize, length: usize| (start as f32 + self.patch as f32 / 2.0) / length as f32;
        let positions: Vec<_> = self
            .starts(height)
            .flat_map(|y| self.starts(width).map(move |x| [centre(x, width), centre(y, height)]))
            .collect();
        let mut values = vec![0.0; DIMENSION * positions.len()];
        vectorized(
            #[inline(always)]
            || self.describe(&grey, values.as_chunks_mut().0),
        );
        Ok(Descriptors {
            values: DMatrix::from_vec(DIMENSION, positions.len(), values),
            positions: Some(positions),
        })
    }
}

/// Room for the gradients of one row.
struct Gradients {
    /// The column sums, smoothed and differenced, with two border pixels repeated at each end.
    columns: [Vec<f32>; 2],
    /// The gradient's direction along x and y, and its magnitude.
    polar: [Vec<f32>; 3],
}

impl Gradients {
    fn new(width: usize) -> Self {
        Self {
            columns: std::array::from_fn(|_| vec![0.0; width + 4]),
            polar: std::array::from_fn(|_| vec![0.0; width]),
        }
    }

    /// Each pixel's response to each orientation, in row `y`.
    #[inline(always)]
    fn respond(&mut self, grey: &Plane, y: usize, out: &mut [[f32; ORIENTATIONS]]) {
        const D: f32 = FRAC_1_SQRT_2;
        const COSINES: [f32; ORIENTATIONS] = [1.0, D, 0.0, -D, -1.0, -D, 0.0, D];
        const SINES: [f32; ORIENTATIONS] = [0.0, D, 1.0, D, 0.0, -D, -1.0, -D];
        let width = grey.width;
        let [along_x, along_y, magnitudes] = &mut self.polar;
        let filters =
            [(SMOOTHING, DERIVATIVE, &mut *along_x), (DERIVATIVE, SMOOTHING, &mut *along_y)];
        for (sums, (down, across, gradient)) in self.columns.iter_mut().zip(filters) {
            sums.fill(0.0);
            for (tap, weight) in (-2..).zip(down) {
                axpy(&mut sums[2..], weight, grey.row(y as isize + tap));
            }
            (sums[0], sums[1], sums[width + 2], sums[width + 3]) =
                (sums[2], sums[2], sums[width + 1], sums[width + 1]);
            gradient.fill(0.0);
            for (tap, weight) in across.into_iter().enumerate() {
                axpy(gradient, weight, &sums[tap..]);
            }
        }
        for ((x, y), magnitude) in along_x.iter_mut().zip(&mut *along_y).zip(&mut *magnitudes) {
            *magnitude = (*x * *x + *y * *y).sqrt();
            let scale = if *magnitude > 1e-6 { magnitude.recip() } else { 0.0 };
            (*x, *y) = (*x * scale, *y * scale);
        }
        for (((out, &x), &y), &magnitude) in
            out.iter_mut().zip(&*along_x).zip(&*along_y).zip(&*magnitudes)
        {
            for k in 0..ORIENTATIONS {
                let cosine = x * COSINES[k] + y * SINES[k];
                // Below this the ninth power adds nothing, and might be subnormal, which is slow.
                let cosine = if cosine > 0.01 { cosine } else { 0.0 };
                let cube = cosine * cosine * cosine;
                out[k] = cube * cube * (cube * magnitude);
            }
        }
    }
}
