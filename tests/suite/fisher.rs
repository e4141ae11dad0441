//! The Fisher term against whole scatter matrices and finite differences.

use approx::assert_relative_eq;
use jdl::discrimination::{Discrimination, Fisher, Pull, Round};
use jdl::{ClassStatistics, Codes};
use proptest::prelude::*;

use crate::naive;
use crate::support::*;

/// Asks a term about these codes. The samples are `size` in every entry, and the atoms are zero.
fn ask(
    term: &Fisher,
    codes: &[Matrix],
    shared: usize,
    lambda: f64,
    eta: f64,
    size: f64,
) -> jdl::Result<(f64, Vec<Pull>, f64)> {
    let of = |codes: &Matrix| {
        ClassStatistics::of(&Matrix::repeat(2, codes.ncols(), size), &Codes::from_dense(codes)?)
    };
    let statistics = codes.iter().map(of).collect::<jdl::Result<Vec<_>>>()?;
    let dictionaries: Vec<_> =
        codes.iter().map(|codes| dictionary(&Matrix::zeros(2, codes.nrows()))).collect();
    let round = Round::new(&statistics, &dictionaries, shared, lambda, eta)?;
    Ok((term.value(&round)?, term.pulls(&round)?, term.capped_share(&round)))
}

/// Codes of two to four classes, each with its own size, atoms and offset; and the count of shared atoms.
fn classes() -> impl Strategy<Value = (Vec<Matrix>, usize)> {
    (any::<u64>(), 0..4usize, prop::collection::vec((1..4usize, 1..9usize), 2..5)).prop_map(
        |(seed, shared, sizes)| {
            let mut data = Data::new(seed);
            let class = |&(own, count): &(usize, usize)| {
                data.uniform(shared + own, 1) * Matrix::repeat(1, count, 1.0)
                    + data.uniform(shared + own, count) * (seed % 3) as f64
            };
            (sizes.iter().map(class).collect(), shared)
        },
    )
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_value_is_the_papers_until_the_cap_acts((codes, shared) in classes()) {
        let expected = naive::fisher(&codes, shared);
        for (term, eta) in [(Fisher::exact(), 1.0), (Fisher::bounded(), 1e-3), (Fisher::bounded(), 0.0)] {
            let (value, _, capped) = ask(&term, &codes, shared, 0.15, eta, 100.0)?;
            assert_relative_eq!(value, expected, epsilon = 1e-10);
            prop_assert_eq!(capped, 0.0);
        }
    }

    #[test]
    fn the_pulls_have_the_gradient_of_the_value((codes, shared) in classes(), exact: bool) {
        let term = if exact { Fisher::exact() } else { Fisher::bounded() };
        let pulls = ask(&term, &codes, shared, 0.15, 0.1, 100.0)?.1;
        for (class, pull) in pulls.iter().enumerate() {
            for k in 0..codes[class].nrows() {
                let value_at = |step: f64| {
                    let mut moved = codes.clone();
                    moved[class][(k, 0)] += step;
                    ask(&term, &moved, shared, 0.15, 0.1, 100.0).unwrap().0
                };
                let gradient = 2.0 * (pull.ridge() * codes[class][(k, 0)] - pull.linear()[k]);
                assert_relative_eq!((value_at(1e-6) - value_at(-1e-6)) / 2e-6, gradient, epsilon = 1e-5);
            }
        }
    }

    #[test]
    fn the_bounded_objective_is_never_negative((codes, shared) in classes(), scale in -6.0..6.0, eta in -3.0..6.0, lambda in prop_oneof![Just(0.0), 0.0..2.0]) {
        let (codes, eta): (Vec<Matrix>, f64) = (codes.iter().map(|codes| codes * 10f64.powf(scale)).collect(), 10f64.powf(eta));
        let penalty = lambda * codes.iter().map(|codes| codes.abs().sum()).sum::<f64>();
        prop_assert!(penalty + eta * ask(&Fisher::bounded(), &codes, shared, lambda, eta, 0.0)?.0 >= -1e-12 * penalty);
    }
}

#[test]
fn a_runaway_is_an_error_for_the_exact_term_and_capped_by_the_bounded_one() {
    let codes = [Matrix::repeat(2, 3, 50.0), Matrix::repeat(2, 3, -50.0)];
    refused(ask(&Fisher::exact(), &codes, 1, 0.15, 0.1, 0.0), &["ran away", "bounded"]);
    let (value, _, capped) = ask(&Fisher::bounded(), &codes, 1, 0.15, 0.1, 0.0).unwrap();
    assert_relative_eq!(value, -6.0 * 0.375 * (100.0 - 0.375), epsilon = 1e-10);
    assert_eq!(capped, 1.0);
}
