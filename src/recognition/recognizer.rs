//! A fitted pipeline.

use std::borrow::Borrow;
use std::ops::ControlFlow;

use super::inputs;
use super::pooler::Pooler;
use crate::classify::{Classifier, Labelled, SvmModel};
use crate::error::Result;
use crate::features::{DenseSift, Descriptors, FeatureExtractor};
use crate::labels::Label;
use crate::matrix;
use crate::progress::Progress;

/// Labels inputs. [`Recognition::fit`](super::Recognition::fit) makes one, and has an example.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(
        deny_unknown_fields,
        bound(
            serialize = "L: serde::Serialize, E: serde::Serialize, C: serde::Serialize",
            deserialize = "L: Label + serde::Deserialize<'de>, E: serde::Deserialize<'de>, C: serde::Deserialize<'de>"
        )
    )
)]
pub struct Recognizer<L = String, E: FeatureExtractor = DenseSift, C = SvmModel<f32>> {
    pub(crate) pooler: Pooler<E>,
    pub(crate) classifier: Labelled<L, C>,
}

impl<L: Label, E: FeatureExtractor, C: Classifier<E::Scalar>> Recognizer<L, E, C> {
    /// What turns an input into features, the dictionaries included.
    #[must_use]
    pub fn pooler(&self) -> &Pooler<E> {
        &self.pooler
    }

    /// What turns features into a label.
    #[must_use]
    pub fn classifier(&self) -> &Labelled<L, C> {
        &self.classifier
    }

    /// The label of one input.
    ///
    /// # Errors
    /// As [`Pooler::features`], or if the classifier fails.
    pub fn predict(&self, input: &E::Input) -> Result<L> {
        let scores = self.scores(&inputs::describe(&self.pooler.extractor, input)?)?;
        Ok(self.classifier.labels.as_slice()[matrix::argmax(scores)].clone())
    }

    /// One score for each class.
    pub(super) fn scores(&self, descriptors: &Descriptors<E::Scalar>) -> Result<Vec<f64>> {
        let features = self.pooler.pool(descriptors)?;
        Ok(self.classifier.scores(matrix::columns(&features, features.len())?)?.data.into())
    }

    /// The labels of the inputs `0..count`. `load` is called once for each, on any thread.
    ///
    /// # Errors
    /// As [`Recognizer::predict`], or if `load` fails or the observer breaks.
    pub fn predict_with<I: Borrow<E::Input>>(
        &self,
        count: usize,
        load: impl Fn(usize) -> Result<I> + Sync,
        mut observer: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Vec<L>> {
        self.pooler.model.encoders()?;
        inputs::collect(count, &mut observer, |index| self.predict(load(index)?.borrow()))
    }
}
