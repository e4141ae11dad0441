//! Spending a fuzzer's bytes on decisions.

/// Once the bytes run out, every decision is its first option.
pub struct Choices<'a>(pub &'a [u8]);

impl Choices<'_> {
    /// A number below `end`, which is at most 65,536.
    pub fn below(&mut self, end: usize) -> usize {
        let mut byte = || self.0.split_off_first().map_or(0, |&byte| usize::from(byte));
        (if end > 256 { byte() << 8 | byte() } else { byte() }) % end.max(1)
    }

    pub fn among<V: Clone>(&mut self, options: &[V]) -> V {
        options[self.below(options.len())].clone()
    }

    /// Mostly ordinary, and sometimes at an edge of `f32`, of `f64` or of the accepted range.
    pub fn number(&mut self) -> f64 {
        const EDGES: [f64; 16] = [
            0.0, 1.0, 1.0000001, 0.5, 1e-3, 1e-7, 1e-15, 1e-20, 1e-38, 1e-44, 1e-160, 1e-320,
            255.0, 1e7, 9e14, 9e99,
        ];
        match self.below(256) {
            edge @ ..32 => EDGES[edge / 2] * [1.0, -1.0][edge % 2],
            other => (other as f64 - 144.0) / 112.0,
        }
    }
}
