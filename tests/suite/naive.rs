//! The mathematics written out plainly, in f64, and checked against outside solvers.

use approx::assert_relative_eq;
use jdl::nalgebra::DVector;

use crate::support::{Matrix, fixture_matrix, fixtures};

#[derive(Clone, Copy, Debug)]
pub struct Penalty {
    pub lambda: f64,
    pub ridge: f64,
    pub non_negative: bool,
}

impl Penalty {
    pub fn l1(lambda: f64) -> Self {
        Self { lambda, ridge: 0.0, non_negative: false }
    }

    pub fn of_fixture(case: &serde_json::Value) -> Self {
        Self {
            lambda: case["lambda"].as_f64().unwrap(),
            ridge: case["ridge"].as_f64().unwrap(),
            non_negative: case["non_negative"] == true,
        }
    }

    pub fn lasso<T: jdl::Real>(self) -> jdl::Lasso<T> {
        jdl::Lasso::new(self.lambda).ridge(self.ridge).non_negative(self.non_negative)
    }

    pub fn objective(self, atoms: &Matrix, signals: &Matrix, codes: &Matrix) -> f64 {
        (signals - atoms * codes).norm_squared()
            + self.lambda * codes.abs().sum()
            + self.ridge * codes.norm_squared()
    }

    /// The largest violation of the optimality conditions, relative to each signal's ‖Dᵀx‖∞.
    pub fn violation(self, atoms: &Matrix, signals: &Matrix, codes: &Matrix) -> f64 {
        assert!(!self.non_negative || codes.min() >= 0.0);
        let linear = atoms.transpose() * signals;
        let residuals = atoms.transpose() * (signals - atoms * codes) - codes * self.ridge;
        let violations = residuals.zip_map(codes, |r, a| match a {
            0.0 if self.non_negative => r - self.lambda / 2.0,
            0.0 => r.abs() - self.lambda / 2.0,
            _ => (r - a.signum() * self.lambda / 2.0).abs(),
        });
        violations
            .column_iter()
            .zip(linear.column_iter())
            .map(|(violations, b)| violations.max() / b.amax().max(1e-300))
            .fold(0.0, f64::max)
    }

    /// Cyclic coordinate descent.
    pub fn solve(self, atoms: &Matrix, signals: &Matrix) -> Matrix {
        let mut codes = Matrix::zeros(atoms.ncols(), signals.ncols());
        for (mut code, signal) in codes.column_iter_mut().zip(signals.column_iter()) {
            let mut residual = signal.into_owned();
            for _ in 0..100_000 {
                let mut moved = 0.0f64;
                for (a, atom) in
                    code.iter_mut().zip(atoms.column_iter()).filter(|(_, atom)| atom.amax() > 0.0)
                {
                    let pull = atom.dot(&residual) + atom.norm_squared() * *a;
                    let shrunk = if self.non_negative && pull < 0.0 {
                        0.0
                    } else {
                        pull.signum() * (pull.abs() - self.lambda / 2.0).max(0.0)
                    };
                    let step = shrunk / (atom.norm_squared() + self.ridge) - *a;
                    residual.axpy(-step, &atom, 1.0);
                    (*a, moved) = (*a + step, moved.max(step.abs()));
                }
                if moved < 1e-12 {
                    break;
                }
            }
        }
        codes
    }
}

/// Greedy pursuit that tries every atom with a fresh least-squares fit. Returns the squared error.
pub fn best_first_pursuit(atoms: &Matrix, signal: &DVector<f64>, non_zeros: usize) -> f64 {
    let error = |support: &[usize]| {
        let chosen = atoms.select_columns(support);
        (signal - &chosen * chosen.clone().svd(true, true).solve(signal, 1e-12).unwrap())
            .norm_squared()
    };
    let mut support = Vec::new();
    for _ in 0..non_zeros {
        let longer = (0..atoms.ncols()).map(|k| [&support[..], &[k]].concat());
        support = longer.min_by(|a, b| error(a).total_cmp(&error(b))).unwrap();
    }
    error(&support)
}

/// Equations 2 to 4 of the paper, with whole scatter matrices.
pub fn fisher(codes: &[Matrix], shared: usize) -> f64 {
    let total: usize = codes.iter().map(Matrix::ncols).sum();
    let overall = codes
        .iter()
        .map(|class| class.rows(0, shared).column_sum())
        .fold(DVector::zeros(shared), |sum, class| sum + class)
        / total as f64;
    let (mut within, mut between) = (0.0, Matrix::zeros(shared, shared));
    for class in codes {
        let mean = class.column_mean();
        within += class
            .column_iter()
            .map(|a| ((a - &mean) * (a - &mean).transpose()).trace())
            .sum::<f64>();
        let offset = mean.rows(0, shared) - &overall;
        between += class.ncols() as f64 * &offset * offset.transpose();
    }
    within - between.trace()
}

#[test]
fn coordinate_descent_reaches_the_objectives_of_cvxpy() {
    for case in fixtures("lasso") {
        let (atoms, signals, penalty) = (
            fixture_matrix(&case["atoms"]),
            fixture_matrix(&case["signals"]),
            Penalty::of_fixture(&case),
        );
        let codes = penalty.solve(&atoms, &signals);
        assert_relative_eq!(
            penalty.objective(&atoms, &signals, &codes),
            case["objective"].as_f64().unwrap(),
            max_relative = 1e-8
        );
        assert!(penalty.violation(&atoms, &signals, &codes) < 1e-9);
        assert!(penalty.violation(&atoms, &signals, &(codes * 1.01)) > 1e-3);
    }
}

#[test]
fn fisher_of_a_case_worked_by_hand() {
    // Means 1 and 5, overall 3: within = 2 + 2, and between = 2·4 + 2·4.
    let codes =
        [Matrix::from_row_slice(1, 2, &[0.0, 2.0]), Matrix::from_row_slice(1, 2, &[4.0, 6.0])];
    assert_eq!((fisher(&codes, 0), fisher(&codes, 1)), (4.0, -12.0));
}
