//! A coder of your own: coordinate descent, in thirty lines.
//!
//! It solves one block on one thread. JDL adds the threads, the streaming and the Fisher term.

use jdl::coder::{Block, CodingProblem, Penalty, PreparedCoder, Solution, SparseCoder};
use jdl::nalgebra::DMatrix;
use jdl::{Codes, Error, Jdl, Result, Samples};

#[derive(Debug)]
struct CoordinateDescent {
    sweeps: usize,
}

struct Prepared {
    problem: CodingProblem<f64>,
    threshold: f64,
    sweeps: usize,
}

impl SparseCoder<f64> for CoordinateDescent {
    fn prepare(&self, problem: &CodingProblem<f64>) -> Result<Box<dyn PreparedCoder<f64>>> {
        let Penalty::L1(lambda) = problem.penalty() else {
            return Err(Error::other("coordinate descent knows only the plain lasso"));
        };
        Ok(Box::new(Prepared {
            problem: problem.clone(),
            threshold: lambda / 2.0,
            sweeps: self.sweeps,
        }))
    }
}

impl PreparedCoder<f64> for Prepared {
    fn solve(&self, block: &Block<'_, f64>) -> Result<Solution<f64>> {
        let q = self.problem.gram();
        let mut codes = Codes::new(q.ncols());
        for b in block.linear().column_iter() {
            let (mut code, mut residual) = (vec![0.0; q.ncols()], b.into_owned());
            for _ in 0..self.sweeps {
                for k in (0..q.ncols()).filter(|&k| q[(k, k)] > 0.0) {
                    let pull = residual[k] + q[(k, k)] * code[k];
                    let best = (pull - pull.clamp(-self.threshold, self.threshold)) / q[(k, k)];
                    residual.axpy(code[k] - best, &q.column(k), 1.0);
                    code[k] = best;
                }
            }
            codes.push(code.into_iter().enumerate())?;
        }
        let certificate = self.problem.certify(block, &codes, 1e-6)?;
        Ok(Solution::new(codes, certificate))
    }
}

fn main() -> Result<()> {
    assert_eq!(jdl::check::coder(&CoordinateDescent { sweeps: 2000 }, 1e-6), []);

    let mut x = DMatrix::from_fn(12, 90, |i, j| ((i * j + i) as f64).sin());
    jdl::normalize_columns(&mut x);
    let samples = Samples::labelled(&x, &[0, 1, 2].repeat(30))?;
    for (name, jdl) in
        [("own", Jdl::new(10).coder(CoordinateDescent { sweeps: 200 })), ("default", Jdl::new(10))]
    {
        println!("{name:>7} coder: {:.5?}", jdl.fit(&samples)?.report().objectives());
    }
    Ok(())
}
