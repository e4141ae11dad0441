//! The dictionary updaters against cvxpy and each other.

use approx::assert_relative_eq;
use jdl::updater::{BlockDescent, DictionaryUpdater, LagrangeDual};
use jdl::{Codes, Moments, Real};
use proptest::prelude::*;

use crate::support::*;

/// The error that each updater ends with, once its atoms are known to be in the unit ball.
fn errors<T: Real>(start: &Matrix, signals: &Matrix, codes: &Matrix) -> [f64; 2] {
    let moments =
        Moments::of(&cast::<T>(signals), &Codes::from_dense(&cast::<T>(codes)).unwrap()).unwrap();
    assert_relative_eq!(
        moments.gram().into_owned(),
        codes * codes.transpose(),
        epsilon = 1e-6 * codes.norm_squared()
    );
    assert_relative_eq!(
        moments.cross().into_owned(),
        signals * codes.transpose(),
        epsilon = 1e-6 * codes.norm() * signals.norm()
    );
    let updaters: [&dyn DictionaryUpdater<T>; 2] =
        [&BlockDescent::default().max_iterations(20_000), &LagrangeDual::default()];
    updaters.map(|updater| {
        let mut atoms = cast::<T>(start);
        updater.update(&moments, (&mut atoms).into()).unwrap();
        assert!(
            wide(&atoms).column_iter().all(|atom| atom.norm() <= 1.0 + tolerance::<T>(1e-6, 1e-14))
        );
        (signals - wide(&atoms) * codes).norm_squared()
    })
}

fn reach_the_objectives_of_cvxpy<T: Real>() {
    for case in fixtures("update") {
        for error in errors::<T>(
            &Data::new(0).unit(5, 7),
            &fixture_matrix(&case["signals"]),
            &fixture_matrix(&case["codes"]),
        ) {
            assert_relative_eq!(error, case["objective"].as_f64().unwrap(), max_relative = 1e-5);
        }
    }
}

fn agree_with_each_other<T: Real>() {
    proptest!(seeded(60), |(seed: u64, dimension in 1..12usize, atoms in 1..45usize, count in 1..120usize, scale in -1.5..1.0)| {
        let mut data = Data::new(seed);
        let (start, signals) = (data.unit(dimension, atoms), data.unit(dimension, count));
        let codes = data.sparse(atoms, count, 3) * 10f64.powf(scale);
        let [descent, dual] = errors::<T>(&start, &signals, &codes);
        assert_relative_eq!(descent, dual, epsilon = 1e-5 * count as f64);
        prop_assert!(descent.max(dual) <= (&signals - start * codes).norm_squared() + 1e-5);
    });
}

for_both_floats!(reach_the_objectives_of_cvxpy, agree_with_each_other);
