//! Algorithm 1, and online learning.

use std::ops::ControlFlow;

use approx::assert_relative_eq;
use jdl::coder::Twist;
use jdl::discrimination::Fisher;
use jdl::features::{DenseSift, FeatureExtractor};
use jdl::learn::{Online, Order, Sharing};
use jdl::updater::LagrangeDual;
use jdl::{Error, Jdl, Lasso, Model, Real, Samples, Stage, Stop};
use proptest::prelude::*;

use crate::naive::{self, Penalty};
use crate::support::*;

fn fit<T: Real>(jdl: &Jdl<T>, samples: &Matrix, labels: &[usize]) -> jdl::Result<Model<T>> {
    jdl.fit(&Samples::labelled(&cast::<T>(samples), labels)?)
}

#[track_caller]
fn assert_sound<T: Real>(model: &Model<T>) {
    assert!(model.dictionaries().iter().all(|dictionary| {
        wide(dictionary.matrix()).column_iter().all(|atom| atom.norm() <= 1.0 + 1e-6)
    }));
    assert!(
        model
            .report()
            .objectives()
            .iter()
            .all(|objective| objective.is_finite() && *objective >= 0.0)
    );
}

fn the_objective_never_rises<T: Real>() {
    proptest!(seeded(40), |(seed: u64, eta in 0.0..3.0, by_class: bool, dual: bool, non_negative: bool, pulls in 1..3usize, shared in 0..4usize)| {
        let planted = Data::new(seed).planted(8, 2, 3, 3, 15);
        let jdl = Jdl::<T>::new(1).atoms_of_each([6, 11, 4]).lasso(Lasso::new(0.15).ridge(0.01 * shared as f64).non_negative(non_negative));
        let jdl = jdl.eta(eta).sharing(Sharing::Fixed(shared)).pulls_per_round(pulls).tolerance(0.0).seed(seed);
        let jdl = jdl.order(if by_class { Order::ClassByClass } else { Order::AllAtOnce });
        let model = fit(&if dual { jdl.updater(LagrangeDual::default()) } else { jdl }, &planted.samples, &planted.labels)?;
        assert_sound(&model);
        prop_assert_eq!((model.shared_atoms(), model.specific(1)?.ncols(), model.report().rounds.len()), (shared, 11 - shared, 10));
        for rounds in [&model.report().initial_rounds, &model.report().rounds] {
            prop_assert!(rounds.iter().all(|round| round.coding.converged()));
            prop_assert!(rounds.windows(2).all(|pair| pair[1].objective() <= pair[0].objective() + tolerance::<T>(1e-6, 1e-12)));
        }
    });
}

/// One joint round from given dictionaries, with equation 6 solved by plain proximal gradient steps.
#[test]
fn a_round_with_many_pulls_reports_equation_5_at_the_minimum_of_equation_6() {
    let (mut data, lambda, eta) = (Data::new(1), 0.15, 0.1);
    let planted = data.planted(6, 1, 2, 2, 5);
    let atoms = data.unit(6, 6);
    let start = [atoms.select_columns(&[0, 1, 2, 3]), atoms.select_columns(&[0, 1, 4, 5])];
    let x = [0, 1].map(|class| planted.samples.select_columns(&[0, 2, 4, 6, 8].map(|j| j + class)));
    let mut codes = vec![Matrix::zeros(4, 5); 2];
    for _ in 0..1500 {
        for class in 0..2 {
            let slope = |k: usize, j: usize| {
                let value_at = |step: f64| {
                    let mut moved = codes.clone();
                    moved[class][(k, j)] += step;
                    naive::fisher(&moved, 2)
                };
                // Ψ is quadratic, so a central difference of any width is exact.
                (value_at(1.0) - value_at(-1.0)) / 2.0
            };
            let gradient =
                2.0 * start[class].transpose() * (&start[class] * &codes[class] - &x[class])
                    + eta * Matrix::from_fn(4, 5, slope);
            codes[class] = (&codes[class] - 0.15 * gradient)
                .map(|a| a.signum() * (a.abs() - 0.15 * lambda).max(0.0));
        }
    }
    let warm = Model::new(start.iter().map(dictionary).collect(), 2, Lasso::new(lambda)).unwrap();
    let jdl = Jdl::<f64>::new(4)
        .warm_start(&warm)
        .discrimination(Fisher::exact())
        .order(Order::ClassByClass)
        .pulls_per_round(200)
        .rounds(1);
    let model = fit(&jdl, &planted.samples, &planted.labels).unwrap();
    let round = model.report().rounds[0];
    let error = |class: usize| {
        (&x[class] - model.dictionaries()[class].matrix() * &codes[class]).norm_squared()
    };
    assert_relative_eq!(round.reconstruction, (error(0) + error(1)) / 10.0, epsilon = 1e-7);
    assert_relative_eq!(
        round.penalty,
        lambda * (codes[0].abs().sum() + codes[1].abs().sum()) / 10.0,
        epsilon = 1e-7
    );
    assert_relative_eq!(
        round.discrimination,
        eta * naive::fisher(&codes, 2) / 10.0,
        epsilon = 1e-7
    );
}

#[test]
fn the_papers_parts_and_the_default_ones_agree_on_sift_descriptors() {
    let described = [0, 1, 2].map(|class| {
        wide(
            DenseSift::default()
                .extract(&crate::images::scene(class, 0, 100, 80))
                .unwrap()
                .matrix(),
        )
    });
    let count = described[0].ncols();
    let samples = Matrix::from_fn(128, 3 * count, |i, j| described[j / count][(i, j % count)]);
    let labels: Vec<usize> = (0..3 * count).map(|j| j / count).collect();
    let default = Jdl::<f32>::new(32).sharing(Sharing::Fixed(8)).rounds(1).tolerance(0.0);
    let default = default
        .clone()
        .warm_start(&fit(&default, &samples, &labels).unwrap())
        .rounds(4)
        .pulls_per_round(2);
    let literal = default
        .clone()
        .coder(Twist::default())
        .updater(LagrangeDual::default())
        .discrimination(Fisher::exact())
        .order(Order::ClassByClass);
    let [default, literal] =
        [default, literal].map(|jdl| fit(&jdl, &samples, &labels).unwrap().report().objectives());
    assert_relative_eq!(default[..], literal[..], max_relative = 1e-3);
    assert!(default[3] < default[0]);
}

fn recovers_planted_atoms<T: Real>() {
    let planted = Data::new(2).planted(60, 8, 12, 3, 1500);
    let model =
        fit(&Jdl::<T>::new(30).initial_rounds(25), &planted.samples, &planted.labels).unwrap();
    assert_eq!(model.shared_atoms(), 8);
    assert!(worst_match(&planted.atoms.columns(0, 8).into(), &wide(model.shared())) > 0.98);
    for class in 0..3 {
        assert!(
            worst_match(
                &planted.atoms.columns(8 + 12 * class, 12).into(),
                &wide(model.specific(class).unwrap())
            ) > 0.95
        );
    }
    assert_eq!(model.joined().unwrap().dictionaries()[0].atoms(), 8 + 3 * 22);
}

fn gives_the_same_bits_on_any_threads<T: Real>() {
    let planted = Data::new(3).planted(12, 3, 8, 2, 4500);
    let run = || {
        fit(&Jdl::<T>::new(40).initial_rounds(1).rounds(2), &planted.samples, &planted.labels)
            .unwrap()
    };
    let alone = on_threads(1, run);
    assert!(
        on_threads(2, run) == alone
            && on_threads(7, || rayon::join(run, run)) == (alone.clone(), alone)
    );
}

fn stays_bounded_where_the_exact_term_runs_away<T: Real>() {
    let mut data = Data::new(4);
    let labels: Vec<usize> = (0..80).map(|j| j % 2).collect();
    let centres = data.uniform(5, 2);
    let pixels =
        (data.uniform(5, 80) * 0.2 + centres.select_columns(&labels)).add_scalar(1.5) * 100.0;
    let jdl = Jdl::<T>::new(12).sharing(Sharing::Fixed(6)).eta(5.0).rounds(100).tolerance(0.0);
    let bounded = fit(&jdl, &pixels, &labels).unwrap();
    assert_sound(&bounded);
    assert!(bounded.report().rounds.last().unwrap().capped_share > 0.0);
    assert!(matches!(
        fit(&jdl.discrimination(Fisher::exact()), &pixels, &labels),
        Err(Error::Diverged)
    ));
}

fn learns_from_awkward_classes<T: Real>() {
    let mut samples = Data::new(5).unit(6, 106);
    samples.set_column(102, &samples.column(101).into_owned());
    samples.set_column(103, &samples.column(101).into_owned());
    samples.columns_mut(104, 2).fill(0.0);
    // A hundred samples, one, three that are the same, and two zeros.
    let labels = [vec![0; 100], vec![1], vec![2; 3], vec![3; 2]].concat();
    for jdl in [
        Jdl::<T>::new(9),
        Jdl::new(9).updater(LagrangeDual::default()).coder(Twist::default()),
        Jdl::new(1),
        Jdl::new(200).unsupervised(),
    ] {
        assert_sound(&fit(&jdl, &samples, &labels).unwrap());
    }
}

#[test]
fn shares_no_atom_or_all_but_one() {
    let planted = Data::new(6).planted(30, 0, 3, 2, 50);
    let shared =
        |jdl: Jdl<f64>, samples| fit(&jdl, samples, &planted.labels).unwrap().shared_atoms();
    assert_eq!(shared(Jdl::new(3), &planted.samples), 0);
    let basis = Matrix::from_fn(3, 100, |i, j| f64::from(j / 2 % 3 == i));
    assert_eq!(shared(Jdl::new(3), &basis), 2);
    assert_eq!(shared(Jdl::new(3).xi(1.0), &basis), 0);
}

#[test]
fn a_quorum_sets_how_many_classes_must_agree() {
    // Axis 0 is in all four classes, axis 1 in three with either sign, and axis 2 in two.
    let axes = [[0, 1, 2, 3], [0, 1, 2, 4], [0, 1, 5, 6], [0, 7, 8, 9]];
    let samples = Matrix::from_fn(10, 16, |i, j| {
        f64::from(axes[j / 4][j % 4] == i) * if j == 5 { -1.0 } else { 1.0 }
    });
    let labels: Vec<usize> = (0..16).map(|j| j / 4).collect();
    let shared = |sharing| {
        fit(&Jdl::<f64>::new(4).sharing(sharing), &samples, &labels).unwrap().shared_atoms()
    };
    assert_eq!(
        [Sharing::Quorum(4), Sharing::Majority, Sharing::Quorum(2), Sharing::None].map(shared),
        [1, 2, 3, 0]
    );
}

#[test]
fn redraws_an_unused_atom_from_the_worst_fitted_sample() {
    let samples = Matrix::from_column_slice(3, 3, &[1.0, 0.0, 0.0, 0.0, 0.5, 0.0, 0.0, 0.0, 3.0]);
    let start = Matrix::from_column_slice(3, 2, &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    let warm = Model::new(vec![dictionary(&start)], 0, Lasso::new(0.1)).unwrap();
    let model = Jdl::<f64>::new(2)
        .unsupervised()
        .warm_start(&warm)
        .rounds(1)
        .fit(&Samples::unlabelled(&samples).unwrap())
        .unwrap();
    assert_eq!(model.report().rounds[0].redrawn, 1);
    assert_eq!(model.dictionaries()[0].matrix().column(1).as_slice(), [0.0, 0.0, 1.0]);
}

#[test]
fn labels_of_any_kind_and_order_give_the_same_model() {
    let planted = Data::new(7).planted(8, 2, 3, 3, 20);
    let expected = fit(&Jdl::<f64>::new(6), &planted.samples, &planted.labels).unwrap();
    let mut order: Vec<usize> = (0..60).collect();
    order.sort_by_key(|j| 2 - j % 3);
    let names: Vec<&str> = order.iter().map(|j| ["ash", "oak", "yew"][j % 3]).collect();
    assert_eq!(
        Jdl::new(6)
            .fit(&Samples::labelled(&planted.samples.select_columns(&order), &names).unwrap())
            .unwrap(),
        expected
    );
    assert_ne!(fit(&Jdl::new(6).seed(1), &planted.samples, &planted.labels).unwrap(), expected);
}

#[test]
fn an_observer_follows_and_stops_the_run() {
    let planted = Data::new(8).planted(8, 2, 3, 2, 30);
    let (samples, jdl) =
        (Samples::labelled(&planted.samples, &planted.labels).unwrap(), Jdl::new(6));
    let mut seen = Vec::new();
    let stopped = jdl.fit_with(&samples, |progress| {
        seen.extend(progress.objective.filter(|_| progress.stage == Stage::Learning));
        if seen.len() == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let stopped = stopped.unwrap();
    assert_eq!((stopped.report().stop, stopped.report().objectives()), (Stop::Requested, seen));
    assert_eq!(stopped.dictionaries(), jdl.clone().rounds(2).fit(&samples).unwrap().dictionaries());
    assert!(matches!(jdl.fit_with(&samples, |_| ControlFlow::Break(())), Err(Error::Stopped)));
    assert_eq!(jdl.clone().rounds(1000).fit(&samples).unwrap().report().stop, Stop::Converged);
    assert_eq!(jdl.rounds(1).fit(&samples).unwrap().report().stop, Stop::RoundLimit);
}

fn online_learning_recovers_planted_atoms<T: Real>() {
    let planted = Data::new(9).planted(30, 0, 12, 1, 3000);
    let (samples, online) = (cast::<T>(&planted.samples), Online::<T>::new(16).batch_size(100));
    let model = online.fit(&samples).unwrap();
    assert_sound(&model);
    assert!(worst_match(&planted.atoms, &wide(model.dictionaries()[0].matrix())) > 0.98);

    let mut learner = online.start(&samples).unwrap();
    let (first, before) = (samples.columns(0, 100), wide(learner.dictionary().matrix()));
    let expected = Penalty::l1(0.15).objective(
        &before,
        &wide(first),
        &Penalty::l1(0.15).solve(&before, &wide(first)),
    ) / 100.0;
    assert_relative_eq!(
        learner.partial_fit(first).unwrap().objective(),
        expected,
        max_relative = 1e-5
    );
    (1..29).for_each(|batch| _ = learner.partial_fit(samples.columns(100 * batch, 100)).unwrap());
    assert!(learner.partial_fit(samples.columns(2900, 100)).unwrap().objective() < 0.9 * expected);
}

for_both_floats!(
    the_objective_never_rises,
    recovers_planted_atoms,
    gives_the_same_bits_on_any_threads,
    stays_bounded_where_the_exact_term_runs_away,
    learns_from_awkward_classes,
    online_learning_recovers_planted_atoms,
);
