//! Orthogonal matching pursuit from Q = DᵀD and b = Dᵀx.
//!
//! Row t of the partial Cholesky factor U of Q, pivoted on the chosen atoms, is every atom's inner
//! product with the t-th orthonormalised choice. It updates all correlations and pivots at once.

use super::basis::{Weights, combine};
use super::pack::{Float, Pack, flat, flat_mut};
use super::panel::{Gram, Panel};
use super::pricing::Leaders;
use super::simd::Lanes;
use super::sparse::SparseColumns;

/// An atom whose pivot is under this many ε of Qₖₖ depends on those chosen.
const DEPENDENT: f64 = 64.0;
/// A choice that explains less than this many ε of ‖x‖ only fits rounding.
const NEGLIGIBLE: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
pub struct PursuitGoal<T> {
    pub non_zeros: usize,
    /// The squared residual norm that is small enough.
    pub residual: T,
    /// Divide correlations by what is left of an atom's norm, not by all of it.
    pub look_ahead: bool,
}

/// `energies` are ‖x‖² for each column of `linear`.
#[inline(always)]
pub(super) fn solve<T: Float, S: Lanes<T>>(
    simd: S,
    gram: &Gram<T>,
    linear: &Panel<T>,
    energies: &[T],
    goal: PursuitGoal<T>,
) -> SparseColumns<T> {
    let height = gram.matrix.height();
    let mut codes = SparseColumns::with_capacity(energies.len(), goal.non_zeros * energies.len());
    let mut factor = vec![Pack::ZERO; goal.non_zeros * height];
    let (mut residual, mut pivots) = (gram.diagonal.clone(), gram.diagonal.clone());
    let (mut support, mut code) = (Vec::new(), Vec::new());
    let dependent = simd.splat(T::of(DEPENDENT) * T::EPSILON);
    for (j, &energy) in energies.iter().enumerate() {
        residual.copy_from_slice(linear.packs(j));
        pivots.copy_from_slice(&gram.diagonal);
        support.clear();
        code.clear();
        let mut left = energy;
        let negligible = (energy * (T::of(NEGLIGIBLE) * T::EPSILON).powi(2)).max(T::SMALLEST);
        while support.len() < goal.non_zeros && (left > goal.residual || goal.residual == T::ZERO) {
            let mut leaders = Leaders::new(simd);
            for ((r, pivot), whole) in residual.iter().zip(&pivots).zip(&gram.diagonal) {
                let (r, pivot, whole) = (simd.load(r), simd.load(pivot), simd.load(whole));
                let gain = simd.mul(simd.div(r, if goal.look_ahead { pivot } else { whole }), r);
                leaders.offer(
                    simd,
                    simd.if_greater(pivot, simd.mul(whole, dependent), gain, simd.zero()),
                );
            }
            let (gain, lane) = simd.argmax(leaders.score);
            if !(gain > negligible && gain < T::INFINITY) {
                break;
            }
            let atom = leaders.atoms(simd)[lane];
            let k = atom as usize;
            let scale = T::ONE / flat(&pivots)[k].sqrt();
            let coordinate = flat(&residual)[k] * scale;
            let (earlier, row) = factor.split_at_mut(support.len() * height);
            let row = &mut row[..height];
            combine(simd, earlier, height, Weights::Entry(k), -scale, row);
            for (((u, q), r), pivot) in
                row.iter_mut().zip(gram.matrix.packs(k)).zip(&mut residual).zip(&mut pivots)
            {
                let entry = simd.mul_add(simd.load(q), simd.splat(scale), simd.load(u));
                *u = simd.store(entry);
                *r = simd.store(simd.mul_add(entry, simd.splat(-coordinate), simd.load(r)));
                *pivot = simd.store(simd.sub(simd.load(pivot), simd.mul(entry, entry)));
            }
            flat_mut(&mut pivots)[k] = T::ZERO;
            flat_mut(row)[k] = T::ONE / scale;
            left -= coordinate * coordinate;
            support.push(atom);
            code.push(coordinate);
        }
        for t in (0..support.len()).rev() {
            let row = flat(&factor[t * height..][..height]);
            let mut value = code[t];
            for later in t + 1..support.len() {
                value -= row[support[later] as usize] * code[later];
            }
            code[t] = value / row[support[t] as usize];
        }
        codes.push_unsorted(&support, &code);
    }
    codes
}
