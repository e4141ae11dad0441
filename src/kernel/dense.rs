//! Dense products and factorisations.

use nalgebra::{DMatrix, DMatrixView, Dyn, U1, ViewStorage};

use super::dispatch::Kernels;
use super::simd::Float;
use super::threads;

/// Column `j` as a slice that lives as long as the matrix, not the view.
#[inline(always)]
pub fn column<'a, T: Float>(matrix: DMatrixView<'a, T>, j: usize) -> &'a [T] {
    assert!(j < matrix.ncols());
    if matrix.nrows() == 0 {
        return &[];
    }
    // SAFETY: the view borrows all its elements for 'a, its row stride is 1 by type, and j is in range.
    unsafe {
        std::slice::from_raw_parts(matrix.as_ptr().add(j * matrix.strides().1), matrix.nrows())
    }
}

/// The columns that start every `stride` elements of `data`.
pub fn view<T: Float>(
    data: &[T],
    rows: usize,
    columns: usize,
    stride: usize,
) -> DMatrixView<'_, T> {
    assert!(rows <= stride && stride.checked_mul(columns).is_some_and(|all| all <= data.len()));
    // SAFETY: the assertion keeps every element inside `data`, which the view borrows.
    let storage = unsafe {
        ViewStorage::from_raw_parts(data.as_ptr(), (Dyn(rows), Dyn(columns)), (U1, Dyn(stride)))
    };
    DMatrixView::from_data(storage)
}

/// A factor of a product: a matrix or its transpose.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, T: Float> {
    matrix: DMatrixView<'a, T>,
    transposed: bool,
}

pub fn plain<'a, T: Float>(matrix: impl Into<DMatrixView<'a, T>>) -> Strided<'a, T> {
    Strided { matrix: matrix.into(), transposed: false }
}

pub fn transposed<'a, T: Float>(matrix: impl Into<DMatrixView<'a, T>>) -> Strided<'a, T> {
    Strided { matrix: matrix.into(), transposed: true }
}

impl<T: Float> Strided<'_, T> {
    /// Rows, columns, and the step along each.
    fn layout(&self) -> (usize, usize, isize, isize) {
        let ((rows, columns), step) = (self.matrix.shape(), self.matrix.strides().1 as isize);
        if self.transposed { (columns, rows, step, 1) } else { (rows, columns, 1, step) }
    }
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

pub(super) fn gemm<T: Float>(
    routine: Gemm<T>,
    scale: T,
    a: Strided<'_, T>,
    b: Strided<'_, T>,
    keep: T,
    out: &mut [T],
) {
    let (m, k, a_down, a_across) = a.layout();
    let (inner, n, b_down, b_across) = b.layout();
    assert!(k == inner && out.len() == m * n);
    let (a, b, out) = (a.matrix.as_ptr(), b.matrix.as_ptr(), out.as_mut_ptr());
    // SAFETY: the shapes and strides are the views' own, and `out` is a unique borrow of m × n elements.
    #[rustfmt::skip]
    unsafe { routine(m, k, n, scale, a, a_down, a_across, b, b_down, b_across, keep, out, 1, m as isize) };
}

pub fn product<T: Kernels>(a: Strided<'_, T>, b: Strided<'_, T>) -> DMatrix<T> {
    let mut out = DMatrix::zeros(a.layout().0, b.layout().1);
    T::gemm(T::ONE, a, b, T::ZERO, out.as_mut_slice());
    out
}

/// out ← out − a·b
pub fn subtract_product<T: Kernels>(out: &mut DMatrix<T>, a: Strided<'_, T>, b: Strided<'_, T>) {
    T::gemm(-T::ONE, a, b, T::ONE, out.as_mut_slice());
}

/// XᵀX, from the products of one triangle.
pub fn gram<T: Kernels>(x: DMatrixView<'_, T>) -> DMatrix<T> {
    let n = x.ncols();
    let strips = threads::map(threads::ranges(n, 128), |strip| {
        let below = transposed(x.columns(strip.start, n - strip.start));
        (strip.start, product(below, plain(x.columns_range(strip))))
    });
    let mut out = DMatrix::zeros(n, n);
    for (start, strip) in strips {
        out.view_mut((start, start), strip.shape()).copy_from(&strip);
    }
    out.fill_upper_triangle_with_lower_triangle();
    out
}

/// The inverse of a symmetric matrix, or `None` unless it is positive definite.
pub fn inverse(matrix: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let factor = inverse_cholesky(matrix.into())?;
    Some(product(transposed(&factor), plain(&factor)))
}

/// L⁻¹, where LLᵀ is the matrix. Halving it puts nearly all the work in products.
pub fn inverse_cholesky(matrix: DMatrixView<'_, f64>) -> Option<DMatrix<f64>> {
    let n = matrix.nrows();
    if n <= 16 {
        let factor = matrix.into_owned().cholesky()?.unpack();
        return factor.solve_lower_triangular(&DMatrix::identity(n, n));
    }
    let (top, bottom) = (n / 2, n - n / 2);
    let first = inverse_cholesky(matrix.view((0, 0), (top, top)))?;
    let corner = product(plain(matrix.view((top, 0), (bottom, top))), transposed(&first));
    let mut schur = matrix.view((top, top), (bottom, bottom)).into_owned();
    subtract_product(&mut schur, plain(&corner), transposed(&corner));
    let second = inverse_cholesky((&schur).into())?;
    let corner = product(plain(&second), plain(&product(plain(&corner), plain(&first))));

    let mut out = DMatrix::zeros(n, n);
    out.view_mut((0, 0), (top, top)).copy_from(&first);
    out.view_mut((top, 0), (bottom, top)).copy_from(&-corner);
    out.view_mut((top, top), (bottom, bottom)).copy_from(&second);
    Some(out)
}
