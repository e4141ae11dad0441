//! Your own vectors from ndarray, without a copy, coded by JDL and classified by linfa.
//!
//!     cargo run --release -p jdl-extra --all-features --bin ndarray_linfa

use jdl::{Jdl, Samples};
use linfa::prelude::*;
use linfa_logistic::MultiLogisticRegression;
use ndarray::{Array1, Array2, ArrayView2, Axis, s};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The rows of a standard ndarray are the columns of this crate: the same memory.
fn columns<'a>(rows: ArrayView2<'a, f64>) -> Outcome<jdl::nalgebra::DMatrixView<'a, f64>> {
    Ok(jdl::columns(rows.to_slice().ok_or("the array is not in standard layout")?, rows.ncols())?)
}

fn main() -> Outcome {
    let cells = include_str!("../../../data/digits.csv")
        .lines()
        .flat_map(|line| line.split(','))
        .map(str::parse);
    let table = Array2::<f64>::from_shape_vec((1797, 65), cells.collect::<Result<_, _>>()?)?;
    let labels: Vec<usize> = table.column(0).iter().map(|&label| label as usize).collect();
    let pixels = table.slice(s![.., 1..]).mapv(|value| value / 64.0);
    let (train, test) = pixels.view().split_at(Axis(0), 1400);

    let model =
        Jdl::new(16).fit(&Samples::labelled(columns(train)?, &labels[..1400])?)?.joined()?;
    let codes = |rows| -> Outcome<Array2<f64>> {
        let dense = model.encode(0, columns(rows)?)?.codes.to_dense();
        Ok(Array2::from_shape_vec((dense.ncols(), dense.nrows()), dense.data.into())?)
    };

    let classifier = MultiLogisticRegression::default()
        .alpha(0.01)
        .fit(&Dataset::new(codes(train)?, Array1::from(labels[..1400].to_vec())))?;
    let right = classifier
        .predict(&codes(test)?)
        .iter()
        .zip(&labels[1400..])
        .filter(|(predicted, truth)| predicted == truth)
        .count();
    println!("{right} of {} new digits are right", test.nrows());
    Ok(())
}
