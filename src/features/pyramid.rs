//! Spatial-pyramid max pooling.

use crate::codes::Codes;
use crate::error::Result;
use crate::real::Real;
use crate::require;

/// Pools codes into one vector: for each cell of each grid, the largest |aₖ| of the codes that lie
/// in it (Yang, Yu, Gong and Huang, 2009). The default has the grids 1, 2 and 4, so 21 cells.
///
/// ```
/// let mut codes = jdl::Codes::new(1);
/// codes.push([(0, -3.0)])?;
/// codes.push([(0, 2.0)])?;
/// let pooled = jdl::features::Pyramid::new([1, 2]).pool(&codes, Some(&[[0.1, 0.1], [0.9, 0.1]]))?;
/// assert_eq!(pooled, [3.0, 3.0, 2.0, 0.0, 0.0]);
/// # Ok::<(), jdl::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
pub struct Pyramid {
    grids: Vec<usize>,
}

impl Default for Pyramid {
    fn default() -> Self {
        Self::new([1, 2, 4])
    }
}

/// The most cells along a side, and the most grids.
const FINEST: usize = 16;

impl Pyramid {
    /// One to 16 grids, each of 1 to 16 cells a side.
    #[must_use]
    pub fn new(grids: impl IntoIterator<Item = usize>) -> Self {
        Self { grids: grids.into_iter().collect() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let valid =
            self.grids.iter().chain([&self.grids.len()]).all(|count| (1..=FINEST).contains(count));
        require::setting("the pyramid", &self.grids, valid, "1 to 16 grids of 1 to 16 cells a side")
    }

    /// The cells of all grids together.
    pub(crate) fn cells(&self) -> usize {
        self.grids.iter().map(|side| side * side).sum()
    }

    /// One value for each cell and atom: the grids in order, their cells row by row, then the atoms.
    /// Codes without positions all count as lying in each grid's first cell.
    ///
    /// # Errors
    /// If a grid is out of range, or there are not as many positions as codes.
    pub fn pool<T: Real>(
        &self,
        codes: &Codes<T>,
        positions: Option<&[[f32; 2]]>,
    ) -> Result<Vec<T>> {
        self.check()?;
        require::equal(
            "the number of positions",
            positions.map_or(codes.len(), <[_]>::len),
            codes.len(),
        )?;
        let mut pooled = vec![T::ZERO; self.cells() * codes.atoms()];
        self.pool_into(codes, positions, &mut pooled);
        Ok(pooled)
    }

    /// `pooled` is zero, and has room for the same number of atoms in each cell.
    pub(crate) fn pool_into<T: Real>(
        &self,
        codes: &Codes<T>,
        positions: Option<&[[f32; 2]]>,
        pooled: &mut [T],
    ) {
        let width = pooled.len() / self.cells();
        for (j, code) in codes.iter().enumerate() {
            let [x, y] = positions.map_or([0.0; 2], |positions| positions[j]);
            let mut first = 0;
            for &side in &self.grids {
                let along = |position: f32| ((position * side as f32) as usize).min(side - 1);
                let cell = &mut pooled[(first + along(y) * side + along(x)) * width..][..width];
                code.iter().for_each(|(atom, value)| cell[atom] = cell[atom].max(value.abs()));
                first += side * side;
            }
        }
    }
}
