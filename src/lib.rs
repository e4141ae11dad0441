//! Fast, exact sparse coding and discriminative dictionary learning, in pure Rust.
//!
//! The centre is joint dictionary learning, [`Jdl`] (Zhou, Shen, Peng and Fan, CVPR 2012): for
//! classes that look alike it learns one shared dictionary and one for each class.
//!
//! ```
//! use jdl::{Jdl, Samples, nalgebra::DMatrix};
//!
//! let mut x = DMatrix::from_fn(16, 90, |i, j| ((i * j + i) as f32).sin());
//! jdl::normalize_columns(&mut x);
//! let labels = ["ash", "elm", "oak"].repeat(30);
//!
//! let model = Jdl::new(24).lambda(0.15).fit(&Samples::labelled(&x, &labels)?)?;
//! let codes = model.encode(0, &x)?.codes;
//! assert_eq!((codes.atoms(), codes.len()), (24, 90));
//! # Ok::<(), jdl::Error>(())
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | code signals over a dictionary | [`Lasso`], [`coder::Omp`] |
//! | learn dictionaries | [`Jdl`], [`learn::Online`], [`learn::Ksvd`] |
//! | classify vectors | [`classify`] |
//! | recognise images, or any input with local descriptors | [`Recognition`], [`features`] |
//! | handle hundreds of classes | [`group`] |
//! | choose settings and score | [`evaluate`] |
//! | stream, checkpoint or distribute training | [`SampleSource`], [`learn::Training`] |
//! | plug in a part of your own | [`coder`], [`updater`], [`discrimination`], [`check`] |
//!
//! # Conventions
//!
//! - **Columns are samples.** [`columns`] views a row-major `[samples, features]` array without a copy.
//! - **Objectives have no ½**, so λ is twice that of SPAMS and scikit-learn.
//! - Settings are plain values with chainable setters. They are checked when first used, before any work.
//! - Bad input is an [`Error`], never a panic. A cap on iterations shows in a [`Convergence`].
//! - Work runs in the current rayon pool, and gives the same bits on any number of threads.
//!
//! # Features
//!
//! | feature | adds |
//! | --- | --- |
//! | `parallel` (default) | threads, through rayon |
//! | `image` | `features::Decoder`, for JPEG and PNG files |
//! | `serde` | serde for settings, models and statistics, and the `store` module |
//! | `safetensors` | `save` and `load` for every model and checkpoint |
//! | `proptest` | `check::strategy`, for property tests of your own |

// Imports run down these floors, and never in a circle.

// 1: numbers, errors and plumbing
#[macro_use]
mod macros;
mod cache;
mod error;
mod kernel;
mod random;
mod real;
mod require;
mod slot;
#[cfg(feature = "serde")]
mod tensor;

// 2: plain data
mod codes;
mod convergence;
mod dictionary;
mod labels;
mod matrix;
mod moments;
mod progress;
mod report;
mod reservoir;
mod samples;
mod source;
mod statistics;

// 3: the parts that can be plugged in
pub mod coder;
pub mod discrimination;
pub mod features;
pub mod updater;

// 4: models, and how they are learned
pub mod classify;
pub mod group;
pub mod learn;
mod model;

// 5: the whole pipeline
pub mod recognition;

// 6: judging, checking and storing
pub mod check;
pub mod evaluate;
#[cfg(feature = "serde")]
pub mod store;

pub use coder::{Encoder, Lasso};
pub use codes::{Code, Codes};
pub use convergence::Convergence;
pub use dictionary::Dictionary;
pub use error::{Error, Result, Role};
pub use kernel::SimdLevel;
pub use labels::{Label, Labels};
pub use learn::Jdl;
pub use matrix::{columns, normalize_columns};
pub use model::Model;
pub use moments::Moments;
pub use nalgebra;
pub use progress::{Observer, Progress, Stage};
pub use real::Real;
pub use recognition::{Recognition, Recognizer};
pub use report::{Report, RoundReport, Stop};
pub use samples::Samples;
pub use source::{SampleSource, Sink};
pub use statistics::{ClassStatistics, Statistics};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeDoctests;
