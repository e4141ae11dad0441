//! SVMs, PCA, and classifying by codes.

use approx::assert_relative_eq;
use jdl::classify::{
    ByCodes, Classifier, ClassifierTrainer, Combine, Loss, Pca, Preprocess, Svm, SvmModel,
};
use jdl::nalgebra::DMatrix;
use jdl::{Jdl, Real, Samples};
use proptest::prelude::*;

use crate::naive::Penalty;
use crate::support::*;

fn train<T: Real>(
    svm: Svm,
    features: &DMatrix<T>,
    labels: &[usize],
    sections: usize,
) -> SvmModel<T> {
    let samples = Samples::labelled(features, labels).unwrap().in_sections(sections).unwrap();
    svm.train(&samples, &mut |_| std::ops::ControlFlow::Continue(())).unwrap()
}

fn the_svm_finds_the_weights_of_liblinear<T: Real>() {
    for case in fixtures("svm") {
        let samples = cast::<T>(&fixture_matrix(&case["samples"]));
        let labels: Vec<usize> = (0..samples.ncols()).map(|j| j % 3).collect();
        let model = train(Svm::default().tolerance(1e-5), &samples, &labels, 1);
        assert!(model.convergence().converged());
        assert_relative_eq!(
            wide(model.weights()),
            fixture_matrix(&case["weights"]),
            epsilon = 1e-4
        );
        assert_relative_eq!(
            model.biases().transpose(),
            fixture_matrix(&case["biases"]),
            epsilon = 1e-4
        );
        assert!(
            !train(Svm::default().max_iterations(1), &samples, &labels, 1)
                .convergence()
                .converged()
        );
    }
}

fn pca_finds_the_coordinates_of_scikit_learn<T: Real>() {
    for case in fixtures("pca") {
        let samples = cast::<T>(&fixture_matrix(&case["samples"]));
        let coordinates = Pca::fit(&samples, 3).unwrap().transform(&samples).unwrap();
        assert_relative_eq!(
            wide(&coordinates),
            fixture_matrix(&case["coordinates"]),
            epsilon = tolerance::<T>(1e-5, 1e-10)
        );
        assert_eq!(Pca::fit(&samples, 99).unwrap().components().ncols(), 5);
    }
    refused(Pca::fit(&cast::<T>(&Matrix::repeat(3, 7, 0.1)), 1), &["all the same"]);
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn the_squared_loss_gives_ridge_regression(seed: u64, dimension in prop_oneof![Just(4usize), Just(30)]) {
        let (x, labels) = (Data::new(seed).unit(dimension, 12), (0..12).map(|j| j % 3).collect::<Vec<_>>());
        let model = train(Svm::default().loss(Loss::Squared).tolerance(1e-8).max_iterations(9000), &x, &labels, 1);
        let (x, signs) = (x.insert_row(dimension, 1.0), Matrix::from_fn(12, 3, |j, class| if labels[j] == class { 1.0 } else { -1.0 }));
        let expected = (&x * x.transpose() + Matrix::identity(dimension + 1, dimension + 1) / 10.0).lu().solve(&(x * signs)).unwrap();
        assert_relative_eq!(model.weights().into_owned(), expected.rows(0, dimension).into_owned(), epsilon = 1e-6);
        assert_relative_eq!(model.biases().into_owned(), expected.rows(dimension, 1).into_owned(), epsilon = 1e-6);
    }

    #[test]
    fn votes_and_sums_are_those_of_separate_svms(seed: u64) {
        let (mut data, labels) = (Data::new(seed), (0..24).map(|j| j % 4).collect::<Vec<_>>());
        let (features, new) = (data.unit(15, 24), data.unit(15, 30));
        let section = |part: usize| train(Svm::default(), &features.rows(5 * part, 5).into_owned(), &labels, 1).scores(new.rows(5 * part, 5)).unwrap();
        let scores = [0, 1, 2].map(section);
        let sums = &scores[0] + &scores[1] + &scores[2];
        let combined = |combine| train(Svm::default().combine(combine), &features, &labels, 3).scores((&new).into()).unwrap();
        assert_relative_eq!(combined(Combine::Sum), sums, epsilon = 1e-12);
        for (j, voted) in combined(Combine::Vote).column_iter().enumerate() {
            let standing = |class: usize| (scores.iter().filter(|scores| scores.column(j).imax() == class).count(), sums[(class, j)]);
            prop_assert!((0..4).all(|class| standing(class) <= standing(voted.imax())));
        }
    }

    #[test]
    fn training_and_prediction_use_the_same_features(seed: u64) {
        let planted = Data::new(seed).planted(8, 2, 2, 2, 12);
        let fitted = ByCodes::svm(Jdl::new(5).eta(2.0), Svm::default()).fit(&planted.samples, &planted.labels)?;
        let codes = [0, 1].map(|class| fitted.classifier().model().encode(class, &planted.samples).unwrap().codes.to_dense());
        let features = Matrix::from_fn(10, 24, |row, j| codes[row / 5][(row % 5, j)]);
        let expected = train(Svm::default(), &features, &planted.labels, 2);
        prop_assert_eq!(fitted.classifier().svm(), Some(&expected));
        prop_assert_eq!(fitted.classifier().scores((&planted.samples).into())?, expected.scores((&features).into())?);
    }
}

#[test]
fn the_score_by_cost_is_minus_the_lasso_minimum() {
    let planted = Data::new(1).planted(20, 2, 4, 3, 80);
    let fitted = ByCodes::lowest_cost(Jdl::new(8))
        .fit(planted.samples.columns(0, 180), &planted.labels[..180])
        .unwrap();
    let (signal, penalty) = (planted.samples.columns(200, 1).into_owned(), Penalty::l1(0.15));
    for (score, dictionary) in fitted
        .classifier()
        .scores((&signal).into())
        .unwrap()
        .iter()
        .zip(fitted.classifier().model().dictionaries())
    {
        let atoms = dictionary.matrix().into_owned();
        assert_relative_eq!(
            -score,
            penalty.objective(&atoms, &signal, &penalty.solve(&atoms, &signal)),
            epsilon = 1e-9
        );
    }
    assert!(
        share_right(
            &fitted.predict(planted.samples.columns(180, 60)).unwrap(),
            &planted.labels[180..]
        ) > 0.95
    );
}

#[test]
fn preprocessing_is_repeated_in_prediction() {
    let planted = Data::new(2).planted(20, 0, 2, 2, 40);
    let mut scaled = planted.samples.clone();
    scaled
        .column_iter_mut()
        .enumerate()
        .for_each(|(j, mut sample)| sample *= 2f64.powi(j as i32 - 40));
    let scores = |x: &Matrix| {
        Preprocess::new(ByCodes::lowest_cost(Jdl::new(3)))
            .fit(x, &planted.labels)
            .unwrap()
            .classifier()
            .scores(x.into())
            .unwrap()
    };
    assert_eq!(scores(&scaled), scores(&planted.samples));
    let reduced = Preprocess::new(ByCodes::lowest_cost(Jdl::new(3)))
        .components(4)
        .fit(&planted.samples, &planted.labels)
        .unwrap();
    assert_eq!(reduced.classifier().classifier().model().dimension(), 4);
    assert!(share_right(&reduced.predict(&planted.samples).unwrap(), &planted.labels) > 0.9);
}

/// A Gram matrix of these samples would take 320 GB.
#[test]
fn the_svm_takes_two_hundred_thousand_samples() {
    let features = cast::<f32>(&Data::new(3).uniform(3, 200_000));
    let labels: Vec<bool> = features.row(0).iter().map(|&x| x > 0.1).collect();
    let fitted = Svm::default().cost(0.1).tolerance(0.1).fit(&features, &labels).unwrap();
    assert!(share_right(&fitted.predict(&features).unwrap(), &labels) > 0.99);
}

for_both_floats!(the_svm_finds_the_weights_of_liblinear, pca_finds_the_coordinates_of_scikit_learn);
