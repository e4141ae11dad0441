//! How grouped training and prediction grow from 100 to 1,000 classes with planted groups.
//!
//!     cargo bench --bench groups

use std::time::Instant;

use jdl::classify::{ByGroups, ClassifierTrainer};
use jdl::group::Grouping;
use jdl::{Jdl, nalgebra::DMatrix};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const DIMENSION: usize = 64;
const FAMILY: usize = 10;
/// Atoms of each family, and of each class.
const PLANTED: usize = 4;

/// Sample j is of class j % `classes`, and class c of family c % (`classes` / 10). It mixes two of
/// the family's atoms, two of the class's, and noise.
fn samples(classes: usize, count: usize, seed: u64) -> (DMatrix<f32>, Vec<usize>) {
    let (families, mut rng) = (classes / FAMILY, Xoshiro256PlusPlus::seed_from_u64(0));
    let mut atoms = DMatrix::from_fn(DIMENSION, PLANTED * (families + classes), |_, _| {
        rng.random_range(-1.0..1.0)
    });
    jdl::normalize_columns(&mut atoms);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let labels: Vec<usize> = (0..count).map(|j| j % classes).collect();
    let mut x = DMatrix::from_fn(DIMENSION, count, |_, _| rng.random_range(-0.03..0.03));
    for (mut sample, &class) in x.column_iter_mut().zip(&labels) {
        for owner in [class % families, families + class].repeat(2) {
            let atom = atoms.column(owner * PLANTED + rng.random_range(0..PLANTED));
            let sign = if rng.random() { 1.0 } else { -1.0 };
            sample.axpy(sign * rng.random_range(0.4..1.0), &atom, 1.0);
        }
    }
    jdl::normalize_columns(&mut x);
    (x, labels)
}

/// The result, and the best time of three.
fn timed<R>(work: impl Fn() -> jdl::Result<R>) -> jdl::Result<(R, f64)> {
    let once = || {
        let started = Instant::now();
        work().map(|result| (result, started.elapsed().as_secs_f64()))
    };
    let best = once()?.1.min(once()?.1);
    once().map(|(result, seconds)| (result, seconds.min(best)))
}

fn main() -> jdl::Result<()> {
    println!("| classes | planted groups found | accuracy, % | training, s | prediction, s |");
    println!("| ---: | ---: | ---: | ---: | ---: |");
    for classes in [100, 1000] {
        let ((train, labels), (test, truth)) =
            (samples(classes, 100 * classes, 1), samples(classes, 20_000, 2));
        let trainer = ByGroups::new(Jdl::new(2 * PLANTED), Grouping::new(FAMILY));
        let (fitted, training) = timed(|| trainer.fit(&train, &labels))?;
        let (predicted, prediction) = timed(|| fitted.predict(&test))?;
        let families = classes / FAMILY;
        let planted = |group: &&Vec<usize>| {
            group.iter().copied().eq((group[0] % families..classes).step_by(families))
        };
        let found = fitted.classifier().groups().as_slice().iter().filter(planted).count();
        let accuracy =
            100.0 * jdl::evaluate::Confusion::new(fitted.labels(), &truth, &predicted)?.accuracy();
        println!(
            "| {classes} | {found} of {families} | {accuracy:.1} | {training:.2} | {prediction:.2} |"
        );
    }
    Ok(())
}
