//! One vector for each input.

use std::borrow::Borrow;
use std::ops::ControlFlow;

use nalgebra::DMatrix;

use super::inputs;
use crate::error::Result;
use crate::features::{FeatureExtractor, Pyramid};
use crate::kernel::Float;
use crate::matrix;
use crate::model::Model;
use crate::progress::{Progress, Stage};

/// An extractor, learned dictionaries and a pyramid: all of a [`Recognizer`](super::Recognizer) but
/// its classifier. Its features can go to any classifier, from this crate or another.
///
/// The features have one section for each dictionary. A section is the pooled codes over that
/// dictionary, padded to the largest one, and scaled to unit norm.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(
        deny_unknown_fields,
        bound(serialize = "E: serde::Serialize", deserialize = "E: serde::Deserialize<'de>")
    )
)]
pub struct Pooler<E: FeatureExtractor> {
    pub(super) extractor: E,
    pub(crate) model: Model<E::Scalar>,
    pub(super) pyramid: Pyramid,
}

impl<E: FeatureExtractor> Pooler<E> {
    /// The extractor.
    #[must_use]
    pub fn extractor(&self) -> &E {
        &self.extractor
    }

    /// The dictionaries, and the report of their fit.
    #[must_use]
    pub fn model(&self) -> &Model<E::Scalar> {
        &self.model
    }

    /// The features of one input.
    ///
    /// # Errors
    /// If the extractor or the coder fails, or the descriptors' dimension is not that of training.
    pub fn features(&self, input: &E::Input) -> Result<Vec<E::Scalar>> {
        let (length, encoders) = (self.section_length()?, self.model.encoders()?);
        let descriptors = inputs::describe(&self.extractor, input)?;
        descriptors.require_dimension(self.model.dimension())?;
        let mut features = vec![E::Scalar::ZERO; length * encoders.len()];
        for (section, encoder) in features.chunks_exact_mut(length).zip(encoders) {
            let codes = encoder.encode_pulled(descriptors.matrix(), &[])?.codes;
            self.pyramid.pool_into(&codes, descriptors.positions(), section);
            matrix::normalize(section);
        }
        Ok(features)
    }

    /// The features of the inputs `0..count`, as columns. `load` is called once for each, on any thread.
    ///
    /// # Errors
    /// As [`Pooler::features`], or if `load` fails or the observer breaks.
    pub fn features_with<I: Borrow<E::Input>>(
        &self,
        count: usize,
        load: impl Fn(usize) -> Result<I> + Sync,
        mut observer: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<DMatrix<E::Scalar>> {
        let mut features =
            DMatrix::zeros(self.section_length()? * self.model.encoders()?.len(), count);
        let keep = |index, column: Vec<_>| {
            features.column_mut(index).copy_from_slice(&column);
            Ok(())
        };
        inputs::for_each(
            count,
            Stage::Pooling,
            &mut observer,
            |index| self.features(load(index)?.borrow()),
            keep,
        )?;
        Ok(features)
    }

    fn section_length(&self) -> Result<usize> {
        self.pyramid.check().map(|()| self.pyramid.cells() * self.model.widest())
    }
}
