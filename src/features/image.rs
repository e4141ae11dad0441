//! A picture in memory.

use crate::error::Result;
use crate::require;

/// A grey or RGB picture of at least one pixel, row by row from the top left.
///
/// ```
/// let image = jdl::features::Image::from_bytes(2, 1, vec![255, 0, 0, 0, 0, 255])?;
/// assert_eq!(image.channels(), 3);
/// assert_eq!(image.to_grey(), [0.299, 0.114]);
/// # Ok::<(), jdl::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    width: usize,
    height: usize,
    pub(super) pixels: Pixels,
}

/// Bytes stay bytes until the picture has been shrunk, which spares three quarters of the memory.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pixels {
    Bytes(Vec<u8>),
    Floats(Vec<f32>),
}

impl Image {
    /// From values of 0 to 255: one for each pixel, or three.
    ///
    /// # Errors
    /// If there is no pixel, or the number of values fits neither grey nor RGB.
    pub fn from_bytes(width: usize, height: usize, values: Vec<u8>) -> Result<Self> {
        Self::new(width, height, Pixels::Bytes(values))
    }

    /// From values of 0 to 1: one for each pixel, or three.
    ///
    /// # Errors
    /// As [`Image::from_bytes`], or if a value is out of range.
    pub fn from_floats(width: usize, height: usize, values: Vec<f32>) -> Result<Self> {
        if let Some((place, value)) =
            values.iter().enumerate().find(|(_, value)| !(0.0..=1.0).contains(*value))
        {
            require::data(
                false,
                format_args!("value {place} of the image is {value}, but must be from 0 to 1"),
            )?;
        }
        Self::new(width, height, Pixels::Floats(values))
    }

    fn new(width: usize, height: usize, pixels: Pixels) -> Result<Self> {
        let image = Self { width, height, pixels };
        let (pixels, values) = (width as u128 * height as u128, image.values() as u128);
        let fits = pixels > 0 && values % pixels == 0 && matches!(values / pixels, 1 | 3);
        require::data(
            fits,
            format_args!("{values} values don't make a grey or RGB image of {width} × {height}"),
        )?;
        Ok(image)
    }

    fn values(&self) -> usize {
        match &self.pixels {
            Pixels::Bytes(values) => values.len(),
            Pixels::Floats(values) => values.len(),
        }
    }

    /// The width in pixels.
    #[must_use]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The height in pixels.
    #[must_use]
    pub fn height(&self) -> usize {
        self.height
    }

    /// 1 for grey, or 3 for RGB.
    #[must_use]
    pub fn channels(&self) -> usize {
        self.values() / (self.width * self.height)
    }

    /// The luma of each pixel, from 0 to 1: 0.299 R + 0.587 G + 0.114 B.
    #[must_use]
    pub fn to_grey(&self) -> Vec<f32> {
        let mut grey = vec![0.0; self.width * self.height];
        grey.chunks_exact_mut(self.width).enumerate().for_each(|(y, row)| self.grey_row(y, row));
        grey
    }

    #[inline(always)]
    pub(super) fn grey_row(&self, y: usize, out: &mut [f32]) {
        #[inline(always)]
        fn convert<V: Copy + Into<f32>>(row: &[V], full: f32, out: &mut [f32]) {
            if row.len() == out.len() {
                out.iter_mut().zip(row).for_each(|(out, &value)| *out = value.into() / full);
            } else {
                for (out, &[r, g, b]) in out.iter_mut().zip(row.as_chunks().0) {
                    *out = (0.299 * r.into() + 0.587 * g.into() + 0.114 * b.into()) / full;
                }
            }
        }
        let length = self.width * self.channels();
        match &self.pixels {
            Pixels::Bytes(values) => convert(&values[y * length..][..length], 255.0, out),
            Pixels::Floats(values) => convert(&values[y * length..][..length], 1.0, out),
        }
    }

    /// The part of this size whose top left pixel is (`left`, `top`).
    ///
    /// # Errors
    /// If it is empty, or reaches outside the picture.
    pub fn crop(&self, left: usize, top: usize, width: usize, height: usize) -> Result<Self> {
        let inside = width.min(height) > 0
            && left.saturating_add(width) <= self.width
            && top.saturating_add(height) <= self.height;
        require::data(
            inside,
            format_args!(
                "a box of {width} × {height} at ({left}, {top}) is empty or leaves the image of {} × {}",
                self.width, self.height
            ),
        )?;
        let channels = self.channels();
        let rows = (top..top + height).map(|y| {
            (y * self.width + left) * channels..(y * self.width + left + width) * channels
        });
        let pixels = match &self.pixels {
            Pixels::Bytes(values) => {
                Pixels::Bytes(rows.flat_map(|row| &values[row]).copied().collect())
            }
            Pixels::Floats(values) => {
                Pixels::Floats(rows.flat_map(|row| &values[row]).copied().collect())
            }
        };
        Self::new(width, height, pixels)
    }
}
