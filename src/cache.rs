//! Values that a model works out on first use.

use std::sync::OnceLock;

use crate::error::Result;

/// It is not stored, and all caches are equal, so it never shows in a model.
#[derive(Clone, Debug)]
pub(crate) struct Cache<V>(OnceLock<V>);

impl<V> Cache<V> {
    /// `make` runs outside the lock: a thread that waits on rayon may steal a job that asks again.
    pub fn get_or_try(&self, make: impl FnOnce() -> Result<V>) -> Result<&V> {
        if let Some(value) = self.0.get() {
            return Ok(value);
        }
        let value = make()?;
        Ok(self.0.get_or_init(|| value))
    }
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<V> PartialEq for Cache<V> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
