//! Work spread over the caller's rayon pool, or done in place without the `parallel` feature.
//!
//! Results come back in order, so nothing depends on the number of threads.

#[cfg(feature = "parallel")]
use rayon::prelude::*;

pub fn count() -> usize {
    #[cfg(feature = "parallel")]
    return rayon::current_num_threads();
    #[cfg(not(feature = "parallel"))]
    1
}

pub fn map<I: Send, R: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> R + Sync + Send,
) -> Vec<R> {
    let items: Vec<I> = items.into_iter().collect();
    #[cfg(feature = "parallel")]
    if items.len() > 1 && count() > 1 {
        return items.into_par_iter().with_max_len(1).map(work).collect();
    }
    items.into_iter().map(work).collect()
}

/// Like [`map`]; the error is that of the first item that failed.
pub fn try_map<I: Send, R: Send, E: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<R, E> + Sync + Send,
) -> Result<Vec<R>, E> {
    map(items, work).into_iter().collect()
}

/// `0..len` cut into ranges of `size`.
pub fn ranges(len: usize, size: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    (0..len).step_by(size).map(move |start| start..len.min(start.saturating_add(size)))
}
