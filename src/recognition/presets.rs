//! Ready-made pipelines for photographs.

use super::settings::Recognition;
use crate::classify::{Combine, Loss};
use crate::features::{Aggregate, Cells, DenseSift, Pooling};
use crate::learn::{Jdl, Sharing};

impl Recognition {
    /// The paper's pipeline for images: its dense SIFT and pyramid, JDL with 256 atoms, η = 0.1 and
    /// ξ = 0.9, and an equal vote. λ is 0.3, which is the paper's 0.15 if its error term is halved.
    ///
    /// It keeps this crate's faster solvers, its [bounded](crate::discrimination::Fisher::bounded)
    /// Fisher term, and [`FlatPatches::Short`](crate::features::FlatPatches::Short).
    #[must_use]
    pub fn paper() -> Self {
        let learner = Jdl::new(256).lambda(0.3).initial_rounds(3).rounds(6);
        Self::new(DenseSift::default(), learner).classifier(|svm| svm.combine(Combine::Vote))
    }

    /// The most accurate pipeline for grey photographs, or where colour would mislead.
    ///
    /// - Descriptors: patches of 16 and 28 pixels, 10 apart, with [`DenseSift::root`] and
    ///   [`DenseSift::mirror`].
    /// - Learner: JDL with 256 atoms in all, three quarters of them shared, λ = 0.3, coded [`joined`](Self::joined).
    /// - Pooling: [`Aggregate::Sum`] over the centre, three rings, four quarters and three bands;
    ///   and [`Aggregate::Residual`] and [`Aggregate::Spread`] over the centre. All weigh the same.
    /// - Classifier: one [`Svm`](crate::classify::Svm) with [`Loss::Squared`] and C = 50.
    #[must_use]
    pub fn grey() -> Self {
        Self::photographs(0.0)
    }

    /// [`Recognition::grey`] with [`DenseSift::colour`] at 3. It takes grey pictures too.
    #[must_use]
    pub fn colour() -> Self {
        Self::photographs(3.0)
    }

    fn photographs(colour: f64) -> Self {
        let sift = DenseSift::default().patches([16, 28]).step(10);
        let learner = Jdl::new(1).atoms_in_all(256).sharing(Sharing::Fraction(0.75));
        let layout = [Cells::Centre, Cells::Rings(3), Cells::Grid(2, 2), Cells::Grid(1, 3)];
        Self::new(
            sift.root(true).mirror(true).colour(colour),
            learner.lambda(0.3).initial_rounds(3).rounds(4),
        )
        .joined(true)
        .pooling(|_| {
            Pooling::new(Aggregate::Sum, layout).and(Aggregate::Residual, [Cells::Centre], 1.0).and(
                Aggregate::Spread,
                [Cells::Centre],
                1.0,
            )
        })
        .classifier(|svm| svm.loss(Loss::Squared).cost(50.0))
    }
}

impl Default for Recognition {
    fn default() -> Self {
        Self::colour()
    }
}
