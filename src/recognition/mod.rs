//! From inputs to labels: descriptors → dictionaries → pooled codes → classifier.
//!
//! [`Recognition`] holds the settings, and fitting gives a [`Recognizer`]. Inputs are loaded, coded
//! and pooled one at a time on each thread, so only their pooled vectors are ever held together.

mod inputs;
mod pooler;
mod recognizer;
mod settings;

pub use pooler::Pooler;
pub use recognizer::Recognizer;
pub use settings::Recognition;
