//! Training on more samples than fit in memory, with a checkpoint after every pass. Kill it at any
//! moment and run it again: it goes on, and ends with the same model.
//!
//!     cargo run --release --all-features --example streaming -- 10000000 checkpoint.safetensors

#[path = "common/cli.rs"]
mod cli;
#[path = "common/synthetic.rs"]
mod synthetic;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use jdl::learn::Training;
use jdl::store::Stored;
use jdl::{Jdl, SampleSource};

/// Learns from made-up samples of 128 dimensions, in four classes.
#[derive(Parser)]
struct Args {
    samples: u32,
    checkpoint: PathBuf,
    #[arg(long, default_value_t = 256)]
    atoms: usize,
    #[arg(long, default_value_t = 2)]
    rounds: usize,
    #[command(flatten)]
    threads: cli::Threads,
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.threads.run(|| {
        let source = synthetic::Synthetic::new(128, 4, 0..u64::from(args.samples / 4));
        let jdl = Jdl::new(args.atoms).initial_rounds(1).rounds(args.rounds);
        let mut training = match args.checkpoint.exists() {
            true => jdl.resume(Training::load(&args.checkpoint)?)?,
            false => jdl.start(source.dimension(), source.classes())?,
        };
        while !training.is_done() {
            if let Some(progress) = training.step(&source)? {
                eprintln!("{} {}/{}", progress.stage, progress.done, progress.total);
            }
            training.save(&args.checkpoint)?;
        }
        let model = training.model()?;
        println!(
            "{} shared atoms, objective {:?}",
            model.shared_atoms(),
            model.report().objectives()
        );
        Ok(())
    })
}
