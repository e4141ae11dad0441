//! Labels photographs with a model stored by `recognize --save`.
//!
//!     cargo run --release --all-features --example predict -- model.safetensors a.jpg b.png

#[path = "common/cli.rs"]
mod cli;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use cli::{Outcome, one_line};
use jdl::Recognizer;
use jdl::classify::{Classifier, DksvdModel, FddlModel, PreprocessModel, SvmModel};
use jdl::features::{Decoder, DenseSift};
use jdl::store::{Loader, Stored};

/// Prints one line for each image: its path, a tab, and its label.
#[derive(Parser)]
struct Args {
    model: PathBuf,
    #[arg(required = true)]
    images: Vec<PathBuf>,
    #[command(flatten)]
    threads: cli::Threads,
}

type With<C> = Recognizer<String, DenseSift, C>;
type Dksvd = PreprocessModel<f32, DksvdModel<f32>>;
type Fddl = PreprocessModel<f32, FddlModel<f32>>;

fn main() -> ExitCode {
    let args = Args::parse();
    args.threads.run(|| match Loader::default().kind(&args.model)? {
        kind if kind == With::<Dksvd>::kind() => predict::<Dksvd>(&args),
        kind if kind == With::<Fddl>::kind() => predict::<Fddl>(&args),
        _ => predict::<SvmModel<f32>>(&args),
    })
}

fn predict<C: Classifier<f32> + Stored<Scalar = f32>>(args: &Args) -> Outcome {
    let recognizer = With::<C>::load(&args.model)?;
    for path in &args.images {
        let label = recognizer
            .predict(&Decoder::default().open(path)?)
            .map_err(|error| format!("{}: {error}", path.display()))?;
        writeln!(std::io::stdout(), "{}\t{}", one_line(&path.to_string_lossy()), one_line(&label))?;
    }
    Ok(())
}
