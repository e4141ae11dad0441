//! The whole pipeline, on generated pictures.

use std::ops::ControlFlow;

use approx::assert_relative_eq;
use jdl::classify::{ClassifierTrainer, Svm};
use jdl::features::{DenseSift, FeatureExtractor, Image, Pooling};
use jdl::{Error, Jdl, Recognition, Stage};

use crate::images::scene;
use crate::support::*;

pub fn pictures(variants: std::ops::Range<u64>) -> (Vec<Image>, Vec<&'static str>) {
    variants
        .flat_map(|variant| {
            (0..3).map(move |class| {
                (scene(class, variant, 48, 40), ["upright", "rising", "falling"][class])
            })
        })
        .unzip()
}

fn recognition() -> Recognition {
    Recognition::new(DenseSift::default(), Jdl::new(1).atoms_of_each([8, 6, 8]).rounds(2))
        .descriptors_per_class(70)
}

#[test]
fn recognises_new_pictures_with_the_same_bits_on_any_threads() {
    let ((train, labels), (test, truth)) = (pictures(0..4), pictures(4..7));
    let fit = || Recognition::paper().learner(|jdl| jdl.atoms(8)).fit(&train, &labels).unwrap();
    let recognizer = on_threads(1, fit);
    assert!(on_threads(2, fit) == recognizer && on_threads(7, fit) == recognizer);
    assert_eq!(
        recognizer
            .predict_with(test.len(), |index| Ok(&test[index]), |_| ControlFlow::Continue(()))
            .unwrap(),
        truth
    );
}

#[test]
fn the_presets_code_once_over_all_atoms() {
    let ((train, labels), (test, truth)) = (pictures(0..3), pictures(3..5));
    for (preset, dimension) in [(Recognition::grey(), 128), (Recognition::default(), 176)] {
        let recognizer = preset.learner(|jdl| jdl.atoms_in_all(21)).fit(&train, &labels).unwrap();
        let [joined] = recognizer.pooler().model().dictionaries() else { panic!("not joined") };
        assert_eq!(joined.matrix().shape(), (dimension, 15 + 3 * 2));
        assert!(test.iter().map(|image| recognizer.predict(image).unwrap()).eq(truth.clone()));
    }
}

#[test]
fn the_classifier_is_trained_on_the_features_of_prediction() {
    let (train, labels) = pictures(0..3);
    let recognizer = recognition().fit(&train, &labels).unwrap();
    let pooler = recognizer.pooler();
    let features: Vec<f32> =
        train.iter().flat_map(|image| pooler.features(image).unwrap()).collect();
    assert_eq!(
        recognizer.classifier(),
        &Svm::default().fit(jdl::columns(&features, 3 * 21 * 8).unwrap(), &labels).unwrap()
    );

    let descriptors = DenseSift::default().extract(&train[0]).unwrap();
    let codes = pooler.model().encode(2, descriptors.matrix()).unwrap().codes;
    let pooled =
        Pooling::default().pool(&descriptors, &pooler.model().dictionaries()[2], &codes).unwrap();
    assert_relative_eq!(features[2 * 168..3 * 168], pooled.as_slice(), epsilon = 1e-6);
}

#[test]
fn a_black_picture_has_zero_features_and_a_label() {
    let (train, labels) = pictures(0..2);
    let (recognizer, black) = (
        recognition().fit(&train, &labels).unwrap(),
        Image::from_bytes(20, 20, vec![0; 400]).unwrap(),
    );
    assert!(recognizer.pooler().features(&black).unwrap().iter().all(|&value| value == 0.0));
    assert!(labels.contains(&recognizer.predict(&black).unwrap()));
    let features = recognizer.pooler().features(&train[0]).unwrap();
    let scores = recognizer.classifier().scores(jdl::columns(&features, features.len()).unwrap());
    assert_eq!(recognizer.scores(&train[0]).unwrap(), scores.unwrap().as_slice());
    let preset = Recognition::colour().learner(|jdl| jdl.atoms_in_all(12));
    assert!(labels.contains(&preset.fit(&train, &labels).unwrap().predict(&black).unwrap()));
}

#[test]
fn failures_name_the_input_and_settings_fail_before_any_is_read() {
    let (mut train, labels) = pictures(0..2);
    let go_on = |_: &jdl::Progress| ControlFlow::Continue(());
    let unread = |_| -> jdl::Result<Image> { panic!("no input should be read") };
    refused(
        recognition().classifier(|svm| svm.cost(-1.0)).fit_with(&labels, unread, go_on),
        &["cost is -1"],
    );
    refused(
        recognition().learner(|jdl| jdl.xi(0.0)).fit_with(&labels, unread, go_on),
        &["xi is 0"],
    );
    let too_wide = recognition().learner(|jdl| jdl.atoms(3000).independent()).joined(true);
    refused(too_wide.fit_with(&labels, unread, go_on), &["is 9000", "max_atoms"]);
    refused(recognition().fit_with(&["one"; 3], unread, go_on), &["2 classes"]);
    refused(recognition().fit(&train, &labels[1..]), &["labels is 5", "6"]);
    let stop = |progress: &jdl::Progress| {
        if progress.stage == Stage::Pooling {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert!(matches!(
        recognition().fit_with(&labels, |index| Ok(&train[index]), stop),
        Err(Error::Stopped)
    ));
    train[4] = scene(0, 0, 9, 9);
    refused(recognition().fit(&train, &labels), &["input 4", "9 × 9"]);
}
