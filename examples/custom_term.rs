//! A discrimination term of your own: Ψ = tr S_W, which only draws each class's codes together.
//!
//! A term gives its value, and for each class a pull ρ‖a‖² − 2gᵀa that lies above it. Here
//! Σ‖a − μ‖² ≤ Σ‖a − m‖² for any m, with equality at the present mean, so ρ = 1 and g = μ.

use jdl::discrimination::{Discrimination, Pull, Round};
use jdl::nalgebra::DMatrix;
use jdl::{ClassStatistics, Jdl, Result, Samples};

#[derive(Debug)]
struct WithinScatter;

impl Discrimination<f32> for WithinScatter {
    fn value(&self, round: &Round<'_, f32>) -> Result<f64> {
        Ok(round.classes.iter().map(ClassStatistics::scatter).sum())
    }

    fn pulls(&self, round: &Round<'_, f32>) -> Result<Vec<Pull>> {
        Ok(round.classes.iter().map(|class| Pull::new(1.0, class.mean())).collect())
    }
}

fn main() -> Result<()> {
    assert_eq!(jdl::check::discrimination(&WithinScatter), []);

    let mut x = DMatrix::from_fn(12, 90, |i, j| ((i * j + i) as f32).sin());
    jdl::normalize_columns(&mut x);
    let model = Jdl::new(10)
        .discrimination(WithinScatter)
        .eta(0.5)
        .fit(&Samples::labelled(&x, &[0, 1, 2].repeat(30))?)?;
    for round in &model.report().rounds {
        println!(
            "objective {:.5}, of which scatter {:.5}",
            round.objective(),
            round.discrimination
        );
    }
    Ok(())
}
