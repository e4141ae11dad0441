//! One two-class SVM with the squared hinge, by coordinate descent on its dual (Hsieh et al., 2008).
//!
//! The dual is min ½αᵀ(Y(XᵀX + 1)Y + I/2C)α − Σα over α ≥ 0, and w = XYα. The added 1 is the bias,
//! a constant feature that is regularised like the others.

use nalgebra::{DMatrix, DMatrixView};

use crate::convergence::Convergence;
use crate::kernel::{axpy, dense, dot, vectorized};
use crate::matrix;
use crate::random::Random;
use crate::real::Real;

/// Above this many samples, their Gram matrix (128 MB) is not formed.
const MAX_GRAM_SAMPLES: usize = 4096;

/// The samples, in the form that makes a step cheapest.
pub(super) struct Problem<'a, T: Real> {
    samples: DMatrixView<'a, T>,
    /// XᵀX, when the samples are fewer than their dimensions.
    gram: Option<DMatrix<f64>>,
    squared_norms: Vec<f64>,
}

#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub cost: f64,
    pub tolerance: f64,
    pub max_epochs: usize,
}

impl<'a, T: Real> Problem<'a, T> {
    pub fn new(samples: DMatrixView<'a, T>) -> Self {
        let count = samples.ncols();
        let gram = (count <= samples.nrows().min(MAX_GRAM_SAMPLES))
            .then(|| matrix::widen((&dense::gram(samples)).into()));
        let squared_norms =
            (0..count).map(|j| matrix::squared_norm(dense::column(samples, j))).collect();
        Self { samples, gram, squared_norms }
    }

    /// Returns Yα. `signs` are the ±1 of Y.
    pub fn solve(&self, signs: &[f64], goal: Goal, random: &mut Random) -> (Vec<f64>, Convergence) {
        // With the Gram matrix this holds Xᵀw, and without it w.
        let mut margins = vec![0.0; self.gram.as_ref().map_or(0, DMatrix::nrows)];
        let mut weights = vec![T::ZERO; if self.gram.is_some() { 0 } else { self.samples.nrows() }];
        let (mut alphas, mut bias) = (vec![0.0; signs.len()], 0.0);
        let ridge = 0.5 / goal.cost;
        let mut active: Vec<usize> = (0..signs.len()).collect();
        let (mut epochs, mut violation, mut shrink_above) = (0, f64::INFINITY, f64::INFINITY);
        while epochs < goal.max_epochs {
            let whole = active.len() == signs.len();
            random.shuffle(&mut active);
            let (mut worst, mut kept) = (0.0f64, 0);
            vectorized(
                #[inline(always)]
                || {
                    for place in 0..active.len() {
                        let i = active[place];
                        let sample = dense::column(self.samples, i);
                        let margin = if self.gram.is_some() {
                            margins[i]
                        } else {
                            dot(&weights, sample).wide()
                        };
                        let gradient = signs[i] * (margin + bias) - 1.0 + ridge * alphas[i];
                        if alphas[i] == 0.0 && gradient > shrink_above {
                            continue;
                        }
                        (active[kept], kept) = (i, kept + 1);
                        let step =
                            (-gradient / (self.squared_norms[i] + 1.0 + ridge)).max(-alphas[i]);
                        if step != 0.0 {
                            worst = worst.max(gradient.abs());
                            alphas[i] += step;
                            bias += step * signs[i];
                            match &self.gram {
                                Some(gram) => axpy(
                                    &mut margins,
                                    step * signs[i],
                                    dense::column(gram.into(), i),
                                ),
                                None => axpy(&mut weights, T::of(step * signs[i]), sample),
                            }
                        }
                    }
                },
            );
            active.truncate(kept);
            (epochs, violation, shrink_above) = (epochs + 1, worst, worst);
            if worst <= goal.tolerance {
                if whole {
                    break;
                }
                // Samples that were set aside may have come back within the margin.
                (active, violation, shrink_above) =
                    ((0..signs.len()).collect(), f64::INFINITY, f64::INFINITY);
            }
        }
        let coefficients = alphas.iter().zip(signs).map(|(alpha, sign)| alpha * sign).collect();
        (coefficients, Convergence::new(violation, goal.tolerance, epochs))
    }
}
