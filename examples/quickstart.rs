//! The shortest useful program: learn JDL on labelled vectors, classify new ones, and look at a code.

use jdl::classify::{ByCodes, ClassifierTrainer};
use jdl::{Jdl, nalgebra::DMatrix};

fn main() -> jdl::Result<()> {
    // Columns are samples: one hum that is common to all, and a tone that tells the class.
    let labels = ["low", "high"].repeat(100);
    let mut waves = DMatrix::from_fn(32, 200, |t, sample| {
        let pitch = if labels[sample] == "low" { 0.6 } else { 1.1 };
        (0.2 * t as f32).sin() + (pitch * t as f32 + sample as f32).sin()
    });
    jdl::normalize_columns(&mut waves);
    let (train, test) = (waves.columns(0, 150), waves.columns(150, 50));

    let fitted = ByCodes::lowest_cost(Jdl::new(8).lambda(0.1)).fit(train, &labels[..150])?;
    assert_eq!(fitted.predict(test)?, labels[150..]);

    let solution = fitted.classifier().model().encode(0, test)?;
    println!("all 50 new waves are right; the first has the code {:?}", solution.codes.get(0));
    Ok(())
}
