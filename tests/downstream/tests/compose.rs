//! Training, predicting and storing with nothing but this crate's own parts.

use std::ops::Range;

use jdl::features::Pooling;
use jdl::store::{Loader, Parts, Stored};
use jdl::{Jdl, Recognition, Recognizer, check};
use jdl_downstream::*;
use proptest::test_runner::TestRunner;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Wave {
    Slow,
    Fast,
    Square,
}

fn recordings(takes: Range<usize>) -> (Vec<Vec<f64>>, Vec<Wave>) {
    let record = |wave, take: usize| {
        let value = |t: usize| match (wave, t as f64 * (1.0 + 0.01 * take as f64) + take as f64) {
            (Wave::Slow, t) => (0.3 * t).sin(),
            (Wave::Fast, t) => (1.3 * t).sin(),
            (Wave::Square, t) => (0.7 * t).sin().signum(),
        };
        ((0..100 + 10 * take).map(value).collect(), wave)
    };
    takes
        .flat_map(|take| [Wave::Slow, Wave::Fast, Wave::Square].map(|wave| record(wave, take)))
        .unzip()
}

fn recognition() -> Recognition<Windows, NearestMean> {
    let learner = Jdl::new(6)
        .coder(Fista(300))
        .updater(ProjectedGradient(100))
        .discrimination(OwnMeans)
        .rounds(5);
    Recognition::new(Windows { length: 12 }, learner)
        .pooling(|_| Pooling::pyramid([1]))
        .classifier(|_| NearestMean)
}

#[test]
fn the_parts_conform() {
    assert_eq!(check::coder(&Fista(3000), 1e-4), []);
    assert_eq!(check::updater(&ProjectedGradient(5000), 1e-4), []);
    assert_eq!(check::discrimination(&OwnMeans), []);
}

#[test]
fn the_coder_matches_the_built_in_one_on_generated_problems() {
    let outcome =
        TestRunner::deterministic().run(&check::strategy::coding_case::<f64>(4, 6), |case| {
            let cost = |lasso: jdl::Lasso<f64>| {
                let encoder = lasso.prepare(&case.dictionary)?;
                encoder
                    .costs(&case.signals, &encoder.encode(&case.signals)?.codes)
                    .map(|costs| costs.iter().sum::<f64>())
            };
            proptest::prop_assert!(
                (cost(case.lasso.clone().coder(Fista(1500)))? - cost(case.lasso.clone())?).abs()
                    < 1e-4
            );
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn time_series_are_recognised_before_and_after_storing() {
    let ((train, labels), (test, truth)) = (recordings(0..4), recordings(4..7));
    let recognizer = recognition().fit(&train, &labels).unwrap();
    let objectives = recognizer.pooler().model().report().objectives();
    assert!(objectives.len() > 1 && objectives.is_sorted_by(|before, after| after <= before));

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("waves.safetensors");
    recognizer.save(&path).unwrap();
    let missing = Recognizer::<Wave, Windows, Means>::load(&path).unwrap_err().to_string();
    assert!(missing.contains("sparse coder") && missing.contains("Fista"), "{missing}");
    let loaded: Recognizer<Wave, Windows, Means> =
        Loader::default().load(&path, &Parts::default().coder(Fista(300))).unwrap();
    for (series, &wave) in test.iter().zip(&truth) {
        assert_eq!(
            (recognizer.predict(series).unwrap(), loaded.predict(series).unwrap()),
            (wave, wave)
        );
        assert_eq!(
            loaded.pooler().features(series).unwrap(),
            recognizer.pooler().features(series).unwrap()
        );
    }
}

#[test]
fn a_class_without_descriptors_is_named() {
    let (mut train, labels) = recordings(0..1);
    train[1].truncate(5);
    let message = recognition().fit(&train, &labels).unwrap_err().to_string();
    assert!(message.contains("Fast") && message.contains("no descriptors"), "{message}");
}
