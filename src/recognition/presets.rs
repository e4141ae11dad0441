//! Ready-made pipelines for photographs.

use super::settings::Recognition;
use crate::classify::{Combine, Loss, Svm};
use crate::features::{Cells, DenseSift, Pooling, Statistic};
use crate::learn::{Jdl, Sharing};

impl Recognition {
    /// The paper's pipeline for images: its dense SIFT and pyramid, JDL with 256 atoms, η = 0.1 and
    /// ξ = 0.9, and an equal vote. λ is 0.3, which is the paper's 0.15 if its error term is halved.
    #[must_use]
    pub fn paper() -> Self {
        let learner = Jdl::new(256).lambda(0.3).initial_rounds(3).rounds(6);
        Self::new(DenseSift::default(), learner).classifier(Svm::default().combine(Combine::Vote))
    }

    /// The most accurate pipeline for grey photographs, or where colour would mislead.
    ///
    /// - Descriptors: patches of 16 and 28 pixels, 10 apart, with [`DenseSift::root`] and
    ///   [`DenseSift::mirror`].
    /// - Learner: JDL with 256 atoms in all, three quarters of them shared, λ = 0.3, coded [`joined`](Self::joined).
    /// - Pooling: [`Statistic::Sum`] over the centre, three rings, four quarters and three bands;
    ///   and [`Statistic::Residual`] and [`Statistic::Spread`] over the centre. All weigh the same.
    /// - Classifier: one [`Svm`] with [`Loss::Squared`] and C = 50.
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
        .pooling(
            Pooling::new(Statistic::Sum, layout)
                .and(Statistic::Residual, [Cells::Centre], 1.0)
                .and(Statistic::Spread, [Cells::Centre], 1.0),
        )
        .classifier(Svm::default().loss(Loss::Squared).cost(50.0))
    }
}

impl Default for Recognition {
    fn default() -> Self {
        Self::colour()
    }
}
