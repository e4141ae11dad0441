//! Learns to recognise photographs, from a folder with one sub-folder a class.
//!
//!     cargo run --release --all-features --example recognize -- photos/ --save model.safetensors

#[path = "common/cli.rs"]
mod cli;
#[path = "common/delimited.rs"]
mod delimited;
#[path = "common/experiment.rs"]
mod experiment;
#[path = "common/paper.rs"]
mod paper;
#[path = "common/photos.rs"]
mod photos;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use cli::Outcome;
use experiment::{Method, Results, Settings};
use jdl::classify::ClassifierTrainer;
use jdl::evaluate::{Confusion, Split};
use jdl::features::DenseSift;
use jdl::store::Stored;
use jdl::{Labels, Recognition, Report};
use photos::{Photos, Set};

/// Learns dictionaries from labelled photographs, and scores them.
#[derive(Parser)]
struct Args {
    /// A folder with one sub-folder of JPEG or PNG files for each class
    folder: PathBuf,
    /// A CSV of path,set[,left,top,width,height], the set being train, val or test
    /// [default: every fifth image of each class is held out]
    #[arg(long)]
    split: Option<PathBuf>,
    /// The set of the split file to score on
    #[arg(long, value_enum, default_value_t = Set::Test, requires = "split")]
    score: Set,
    #[arg(long, value_enum, default_value_t = Preset::Paper)]
    preset: Preset,
    #[command(flatten)]
    settings: Settings,
    /// Store the recognizer, for the predict example
    #[arg(long, value_name = "MODEL")]
    save: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    threads: cli::Threads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Preset {
    /// The paper's descriptors, pyramid, dictionaries and vote
    Paper,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.threads.run(|| run(&args))
}

fn run(args: &Args) -> Outcome {
    let started = Instant::now();
    let (train, test, skipped) = match &args.split {
        Some(file) => Photos::in_split(&args.folder, file, args.score)
            .map(|(train, test)| (train, test, 0))?,
        None => {
            let (all, skipped) = Photos::in_folder(&args.folder)?;
            let split = Split::every_nth(&all.labels, 5)?;
            (all.select(&split.train), all.select(&split.test), skipped)
        }
    };
    // Mistakes that would otherwise show only after the training.
    Labels::new(&train.labels).classes_of(&test.labels)?;
    if let Some(path) = &args.save
        && (path.is_dir()
            || !std::path::absolute(path)?.parent().is_some_and(|folder| folder.is_dir()))
    {
        Err(format!("{}: this must be a file in a folder that exists", path.display()))?;
    }

    let settings = &args.settings;
    let recognition = match args.preset {
        Preset::Paper => paper::recognition(settings, 1),
    };
    let results = match settings.method {
        Method::Dksvd => {
            score(args, &recognition.classifier(paper::dksvd(settings)), &train, &test, |fitted| {
                Some(fitted.classifier().model().report())
            })
        }
        Method::Fddl => {
            score(args, &recognition.classifier(paper::fddl(settings)), &train, &test, |fitted| {
                Some(fitted.classifier().report())
            })
        }
        _ => score(args, &recognition, &train, &test, |_| None),
    }?;
    if skipped > 0 {
        eprintln!("skipped {skipped} entries that are not images in a class's folder");
    }
    results.print(started.elapsed().as_secs_f64(), args.json)
}

/// `own_report` finds the report of a classifier that learns a dictionary itself.
fn score<C>(
    args: &Args,
    recognition: &Recognition<DenseSift, C>,
    train: &Photos,
    test: &Photos,
    own_report: impl Fn(&C::Model) -> Option<&Report>,
) -> Outcome<Results>
where
    C: ClassifierTrainer<f32, Model: Stored<Scalar = f32>>,
{
    let mut bar = experiment::progress_bar();
    let recognizer = recognition
        .fit_with(&train.labels, |index| train.load(index), &mut bar)
        .map_err(|error| train.name_file(error))?;
    if let Some(path) = &args.save {
        recognizer.save(path)?;
    }
    let predicted = recognizer
        .predict_with(test.labels.len(), |index| test.load(index), &mut bar)
        .map_err(|error| test.name_file(error))?;
    let (model, classifier) = (recognizer.pooler().model(), recognizer.classifier());
    Ok(Results {
        confusion: Confusion::new(classifier.labels(), &test.labels, &predicted)?,
        shared_atoms: model.shared_atoms(),
        report: own_report(classifier.classifier()).unwrap_or(model.report()).clone(),
    })
}
