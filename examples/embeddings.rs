//! Vectors of your own: choose λ by cross-validation, train, store, load and predict.

use jdl::Jdl;
use jdl::classify::{
    ByCodes, ByCodesModel, ClassifierTrainer, Labelled, Preprocess, PreprocessModel,
};
use jdl::evaluate::{Split, cross_validate};
use jdl::store::Stored;

const DIMENSION: usize = 32;

/// What `fit` gives below, with owned labels.
type Fitted = Labelled<String, PreprocessModel<f32, ByCodesModel<f32>>>;

/// Stands in for your embedding. Its scale doesn't matter.
fn embed(label: &str, take: usize) -> impl Iterator<Item = f32> {
    let pitch = if label == "low" { 0.6 } else { 1.1 };
    (0..DIMENSION).map(move |t| 40.0 * (pitch * t as f32 + take as f32).sin())
}

fn main() -> jdl::Result<()> {
    let labels = ["low", "high"].repeat(50);
    let values: Vec<f32> =
        (0..).zip(&labels).flat_map(|(take, label)| embed(label, take)).collect();
    let x = jdl::columns(&values, DIMENSION)?;

    // `Preprocess` scales to unit norm, in training and in every prediction.
    let trainer = |lambda| Preprocess::new(ByCodes::lowest_cost(Jdl::new(8).lambda(lambda)));
    let lambdas = [0.05, 0.15, 0.4];
    let choice = cross_validate(&lambdas, &Split::folds(&labels, 5, 0)?, |&lambda, split| {
        Ok(split.score(&trainer(lambda), x, &labels)?.accuracy())
    })?;
    let lambda = lambdas[choice.best];

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("model.safetensors");
    trainer(lambda).fit(x, &labels)?.save(&path)?;

    let new: Vec<f32> = embed("high", 1000).collect();
    let predicted = Fitted::load(&path)?.predict(jdl::columns(&new, DIMENSION)?)?;
    assert_eq!(predicted, ["high"]);
    println!("with lambda {lambda}, the new vector is {predicted:?}");
    Ok(())
}
