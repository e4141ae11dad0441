//! Made-up samples of any number, which are never all in memory.

use std::ops::Range;

use jdl::nalgebra::DMatrix;
use jdl::{SampleSource, Sink};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Atoms that all classes share, and atoms of each class's own.
const PLANTED: usize = 16;
const BLOCK: u64 = 1024;

/// Each sample mixes two shared atoms, two of its class's own, and noise. It depends only on its
/// class and id, so any shard can make its part.
pub struct Synthetic {
    atoms: DMatrix<f32>,
    ids: Range<u64>,
}

impl Synthetic {
    /// The samples with these ids in each class.
    pub fn new(dimension: usize, classes: usize, ids: Range<u64>) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(u64::MAX);
        let mut atoms = DMatrix::from_fn(dimension, PLANTED * (1 + classes), |_, _| {
            rng.random_range(-1.0..1.0)
        });
        jdl::normalize_columns(&mut atoms);
        Self { atoms, ids }
    }

    fn block(&self, class: usize, ids: Range<u64>) -> DMatrix<f32> {
        let mut block = DMatrix::zeros(self.dimension(), (ids.end - ids.start) as usize);
        for (mut sample, id) in block.column_iter_mut().zip(ids) {
            let mut rng =
                Xoshiro256PlusPlus::seed_from_u64(id * self.classes() as u64 + class as u64);
            sample.apply(|value| *value = 0.05 * (rng.random::<f32>() - 0.5));
            for group in [0, 0, 1 + class, 1 + class] {
                sample.axpy(
                    rng.random_range(-1.0..1.0),
                    &self.atoms.column(group * PLANTED + rng.random_range(0..PLANTED)),
                    1.0,
                );
            }
        }
        jdl::normalize_columns(&mut block);
        block
    }
}

impl SampleSource<f32> for Synthetic {
    fn dimension(&self) -> usize {
        self.atoms.nrows()
    }

    fn classes(&self) -> usize {
        self.atoms.ncols() / PLANTED - 1
    }

    fn read(&self, sink: &mut Sink<'_, f32>) -> jdl::Result<()> {
        for class in 0..self.classes() {
            if sink.wants(class) {
                for first in self.ids.clone().step_by(BLOCK as usize) {
                    sink.push(
                        class,
                        first,
                        &self.block(class, first..self.ids.end.min(first + BLOCK)),
                    )?;
                }
            }
        }
        Ok(())
    }
}
