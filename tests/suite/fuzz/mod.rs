//! Arbitrary bytes become damaged model files and extreme coding problems.
//!
//! Each target is a function of a byte slice, so a coverage-guided fuzzer can call it too.
//! `JDL_FUZZ_CASES` sets how many seeded cases run here.

mod choices;
mod coders;
#[cfg(feature = "safetensors")]
mod loader;

use proptest::prelude::*;

fn cases() -> ProptestConfig {
    let asked = std::env::var("JDL_FUZZ_CASES").map(|count| count.parse().unwrap());
    crate::support::seeded(asked.unwrap_or(3000))
}

proptest! {
    #![proptest_config(cases())]

    #[test]
    fn coders_answer_or_refuse_any_numbers(bytes in prop::collection::vec(any::<u8>(), 0..400)) {
        coders::code(&bytes);
    }

    #[cfg(feature = "safetensors")]
    #[test]
    fn an_edited_model_works_or_is_refused(bytes in prop::collection::vec(any::<u8>(), 0..16)) {
        loader::edit_load_and_use(&bytes);
    }
}

/// Nearly dependent `f32` atoms of norm 10¹⁴, beside which λ is nothing: a step can overshoot without bound.
#[test]
fn a_code_that_rounding_carries_away_is_not_certified() {
    let bytes: [&[u8]; 6] = [
        &[98, 133, 211, 211, 211, 211, 98, 133, 65, 45, 0, 0, 0, 0, 0, 0, 61, 0, 0, 0, 0, 246],
        &[255; 9],
        &[0, 98, 133, 65],
        &[47; 16],
        &[0, 0, 45, 0, 0, 0, 0, 0, 0, 61, 0, 0],
        &[47; 6],
    ];
    coders::code(&bytes.concat());
}
