//! The five systems of the paper's tables, for images.

use jdl::Recognition;
use jdl::classify::{Dksvd, Fddl, Preprocess};

use crate::experiment::{Method, Settings};

/// For D-KSVD and FDDL, which classify one vector an image: a pyramid over this many atoms,
const CODEBOOK: usize = 1024;
/// reduced to this many principal components. This and the sizes below were chosen on validation images.
const COMPONENTS: usize = 600;

/// The pipeline up to the pooled codes, with the SVMs that JDL, IMDL and ScSPM end in.
/// `shrink` divides the sizes of its dictionaries.
pub fn recognition(settings: &Settings, shrink: usize) -> Recognition {
    let atoms = |default| settings.atoms.unwrap_or(default) / shrink;
    Recognition::paper().learner(|paper| match settings.method {
        Method::Jdl => settings.adjust(paper.atoms(atoms(256))),
        Method::Imdl => settings.adjust(paper.atoms(atoms(256)).independent()),
        Method::Scspm => settings.adjust(paper.atoms(atoms(2048)).unsupervised()),
        Method::Dksvd | Method::Fddl => {
            paper.atoms(CODEBOOK / shrink).unsupervised().seed(settings.seed)
        }
    })
}

pub fn dksvd(settings: &Settings) -> Preprocess<Dksvd> {
    Preprocess::new(settings.dksvd(256, 90).gamma(0.25)).components(COMPONENTS)
}

pub fn fddl(settings: &Settings) -> Preprocess<Fddl<f32>> {
    Preprocess::new(settings.fddl(20)).components(COMPONENTS)
}
