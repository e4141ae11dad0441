//! Learns to classify labelled vectors from a CSV file, or the bundled digits.
//!
//!     cargo run --release --example classify
//!     cargo run --release --example classify -- train.csv --test test.csv --method fddl

#[path = "common/cli.rs"]
mod cli;
#[path = "common/delimited.rs"]
mod delimited;
#[path = "common/experiment.rs"]
mod experiment;
#[path = "common/table.rs"]
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use cli::Outcome;
use experiment::{Fit, Method, Results, Settings};
use jdl::classify::{ByCodes, ByGroups, ClassifierTrainer, Combine, Preprocess, Svm};
use jdl::evaluate::{Confusion, Split};
use jdl::{Jdl, Labels};
use table::Table;

/// Learns dictionaries from labelled vectors, and scores them.
#[derive(Parser)]
struct Args {
    /// One sample a row, with its label first [default: the bundled digits]
    train: Option<PathBuf>,
    /// The samples to score on [default: every fifth of each class is held out]
    #[arg(long)]
    test: Option<PathBuf>,
    /// Don't scale the samples to unit norm
    #[arg(long)]
    raw: bool,
    /// How jdl and imdl decide
    #[arg(long, value_enum, default_value_t = Rule::Cost, conflicts_with = "largest_group")]
    rule: Rule,
    #[command(flatten)]
    settings: Settings,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    threads: cli::Threads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    /// The dictionary with the lowest coding cost
    Cost,
    /// One SVM on all the codes
    Joined,
    /// An SVM for each dictionary, with their scores summed
    Sum,
    /// An SVM for each dictionary, with one vote each
    Vote,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.threads.run(|| run(&args))
}

fn read(path: &Path) -> Outcome<Table> {
    Ok(Table::parse(&delimited::read_text(path)?)
        .map_err(|error| format!("{}: {error}", path.display()))?)
}

fn run(args: &Args) -> Outcome {
    let all = args
        .train
        .as_deref()
        .map_or_else(|| Table::parse(include_str!("data/digits.csv")), read)?;
    let (train, test) = match &args.test {
        Some(path) => (all, read(path)?),
        None => Split::every_nth(&all.labels, 5)
            .map(|split| (all.select(&split.train), all.select(&split.test)))?,
    };
    Labels::new(&train.labels).classes_of(&test.labels)?;
    let (dimension, count) = train.samples.shape();
    if test.samples.nrows() != dimension {
        Err(format!(
            "the test samples have {} values, but the training samples have {dimension}",
            test.samples.nrows()
        ))?;
    }

    let (settings, started) = (&args.settings, Instant::now());
    let learner =
        |default_atoms| settings.adjust(Jdl::new(settings.atoms.unwrap_or(default_atoms)));
    let by_codes = |learner, rule| {
        let trainer = match rule {
            Rule::Cost => ByCodes::lowest_cost(learner),
            Rule::Joined => ByCodes::svm(learner, Svm::default()),
            Rule::Sum => ByCodes::svm(learner, Svm::default().combine(Combine::Sum)),
            Rule::Vote => ByCodes::svm(learner, Svm::default().combine(Combine::Vote)),
        };
        score(args, trainer, &train, &test, |fitted| Fit::of(fitted.model()))
    };
    let by_class = |learner| match settings.grouping()? {
        None => by_codes(learner, args.rule),
        Some(grouping) => score(args, ByGroups::new(learner, grouping), &train, &test, |fitted| {
            Fit::grouped(fitted.common(), fitted.groups(), fitted.models())
        }),
    };
    settings.grouping()?;
    let results = match settings.method {
        Method::Jdl => by_class(learner(48)),
        Method::Imdl => by_class(learner(48).independent()),
        Method::Scspm => by_codes(learner(256).unsupervised(), Rule::Joined),
        Method::Dksvd => {
            let dksvd = settings.dksvd(count.min(500), (dimension / 10).clamp(1, 30));
            score(args, dksvd, &train, &test, |fitted| Fit::reported(fitted.model().report()))
        }
        Method::Fddl => {
            score(args, settings.fddl(7), &train, &test, |fitted| Fit::reported(fitted.report()))
        }
    }?;
    warn_of_lone_labels(&train.labels);
    results.print(started.elapsed().as_secs_f64(), args.json)
}

/// A class of one sample is allowed, but is more often a misspelt label or a row of totals.
fn warn_of_lone_labels(labels: &[String]) {
    let mut counts = BTreeMap::new();
    labels.iter().for_each(|label| *counts.entry(label).or_insert(0) += 1);
    counts.retain(|_, count| *count == 1);
    if !counts.is_empty() {
        eprintln!("warning: these labels have only one training sample: {:?}", counts.keys());
    }
}

fn score<C: ClassifierTrainer<f32>>(
    args: &Args,
    trainer: C,
    train: &Table,
    test: &Table,
    describe: impl Fn(&C::Model) -> Fit,
) -> Outcome<Results> {
    let trainer = Preprocess::new(trainer).unit_norm(!args.raw);
    let fitted = trainer.fit_with(&train.samples, &train.labels, experiment::progress_bar())?;
    let started = Instant::now();
    let predicted = fitted.predict(&test.samples)?;
    Ok(Results {
        predict_seconds: started.elapsed().as_secs_f64(),
        confusion: Confusion::new(fitted.labels(), &test.labels, &predicted)?,
        fit: describe(fitted.classifier().classifier()),
    })
}
