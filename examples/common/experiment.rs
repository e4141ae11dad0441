//! The flags, the progress bar and the output that `classify` and `recognize` share.

use std::io::Write;
use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jdl::evaluate::Confusion;
use jdl::{Progress, Report};

use crate::cli::{Outcome, one_line};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Method {
    /// Joint dictionary learning
    #[default]
    Jdl,
    /// An independent dictionary for each class
    Imdl,
    /// One dictionary for all classes, and an SVM
    Scspm,
    /// Discriminative K-SVD
    Dksvd,
    /// Fisher discrimination dictionary learning
    Fddl,
}

/// A setting that is left out takes the method's default.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Settings {
    #[arg(long, value_enum, default_value_t)]
    pub method: Method,
    /// Atoms for each class; for scspm and dksvd, in all
    #[arg(long)]
    pub atoms: Option<usize>,
    /// The weight of the l1 penalty
    #[arg(long)]
    pub lambda: Option<f64>,
    /// The weight of the Fisher term (jdl and fddl)
    #[arg(long)]
    pub eta: Option<f64>,
    /// Non-zeros in a code (dksvd)
    #[arg(long)]
    pub non_zeros: Option<usize>,
    /// The most rounds of learning
    #[arg(long)]
    pub rounds: Option<usize>,
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
}

/// Applies a setter if its flag was given.
pub fn given<S, V>(settings: S, value: Option<V>, setter: impl FnOnce(S, V) -> S) -> S {
    match value {
        Some(value) => setter(settings, value),
        None => settings,
    }
}

impl Settings {
    /// Applies the flags to a learner.
    pub fn adjust(&self, learner: jdl::Jdl<f32>) -> jdl::Jdl<f32> {
        let learner = given(learner.seed(self.seed), self.lambda, jdl::Jdl::lambda);
        let learner =
            given(learner, self.eta.filter(|_| self.method == Method::Jdl), jdl::Jdl::eta);
        given(learner, self.rounds, jdl::Jdl::rounds)
    }

    pub fn fddl(&self, default_atoms: usize) -> jdl::classify::Fddl<f32> {
        use jdl::classify::Fddl;
        let fddl = given(
            Fddl::new(self.atoms.unwrap_or(default_atoms)).seed(self.seed),
            self.lambda,
            Fddl::lambda,
        );
        given(given(fddl, self.eta, Fddl::eta), self.rounds, Fddl::rounds)
    }

    pub fn dksvd(&self, default_atoms: usize, default_non_zeros: usize) -> jdl::classify::Dksvd {
        use jdl::learn::Ksvd;
        let omp = jdl::coder::Omp::new(self.non_zeros.unwrap_or(default_non_zeros));
        jdl::classify::Dksvd::new(given(
            Ksvd::new(self.atoms.unwrap_or(default_atoms), omp).seed(self.seed),
            self.rounds,
            Ksvd::rounds,
        ))
    }
}

/// An observer that draws a bar on standard error, if that is a terminal.
pub fn progress_bar() -> impl FnMut(&Progress) -> ControlFlow<()> {
    let style = ProgressStyle::with_template("{msg:12} {wide_bar} {pos}/{len} {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
    move |progress| {
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        bar.set_message(progress.stage.to_string());
        ControlFlow::Continue(())
    }
}

pub struct Results {
    pub confusion: Confusion<String>,
    pub shared_atoms: usize,
    pub report: Report,
}

/// A larger confusion matrix would not fit a screen, so only its errors are listed.
const WIDEST_MATRIX: usize = 30;

impl Results {
    pub fn print(&self, seconds: f64, json: bool) -> Outcome {
        let mut out = std::io::stdout().lock();
        let (confusion, objective) = (&self.confusion, self.report.objectives());
        let accuracy = 100.0 * confusion.accuracy();
        if json {
            let object = serde_json::json!({ "accuracy": accuracy, "shared_atoms": self.shared_atoms, "objective": objective, "seconds": seconds });
            return Ok(writeln!(out, "{object}")?);
        }
        let names: Vec<String> = confusion.labels().iter().map(|label| one_line(label)).collect();
        let mut order: Vec<usize> = (0..names.len()).collect();
        order.sort_by_key(|&class| names[class].parse::<i64>().ok());
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).clamp(5, 60);
        let shares = confusion.accuracy_per_class();
        writeln!(
            out,
            "{:width$}  accuracy  predicted as{}",
            "class",
            if names.len() <= WIDEST_MATRIX { " (in the order of the rows)" } else { "" }
        )?;
        for &class in &order {
            let cell = |&other: &usize| match confusion.count(class, other) {
                0 if names.len() > WIDEST_MATRIX => String::new(),
                count if names.len() > WIDEST_MATRIX => format!(" {}: {count};", names[other]),
                0 => "   .".into(),
                count => format!(" {count:3}"),
            };
            let share = shares[class].map_or("-".into(), |share| format!("{:.1}%", 100.0 * share));
            writeln!(
                out,
                "{:width$}  {share:>8} {}",
                names[class],
                order.iter().map(cell).collect::<String>()
            )?;
        }
        if let Some(last) = self.report.rounds.last() {
            let (rounds, shared) = (objective.len(), self.shared_atoms);
            writeln!(
                out,
                "\nobjective {:.4} after {rounds} rounds; {shared} shared atoms; {:.1} non-zeros a code",
                last.objective(),
                last.non_zeros
            )?;
            if last.capped_share > 0.0 {
                writeln!(
                    out,
                    "the Fisher term's cap acts on {:.1}% of the offsets",
                    100.0 * last.capped_share
                )?;
            }
            if !last.coding.converged() {
                writeln!(
                    out,
                    "{} codes did not reach the coder's tolerance",
                    last.coding.unconverged()
                )?;
            }
        }
        Ok(writeln!(out, "accuracy {accuracy:.2}% (mean over classes) in {seconds:.1} s")?)
    }
}
