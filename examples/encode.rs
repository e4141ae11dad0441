//! Solves the lasso problems in a safetensors file, and times the solver.
//!
//!     cargo run --release --all-features --example encode -- problem.safetensors --lambda 0.15

#[path = "common/cli.rs"]
mod cli;
#[path = "common/tensors.rs"]
mod tensors;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use cli::Outcome;
use jdl::coder::Twist;
use jdl::{Dictionary, Lasso, Real, SimdLevel};
use safetensors::Dtype;
use tensors::Tensors;

/// Minimises |x - Da|^2 + lambda |a|_1 for each signal x.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Args {
    /// A safetensors file with `dictionary` [K, d] and `signals` [N, d], both f32 or both f64
    problem: PathBuf,
    /// Twice the lambda1 of SPAMS, or the alpha of scikit-learn
    #[arg(long)]
    lambda: f64,
    /// The weight of |a|^2, which makes this the elastic net
    #[arg(long, default_value_t = 0.0)]
    ridge: f64,
    /// Allow no negative coefficient
    #[arg(long)]
    non_negative: bool,
    #[arg(long, value_enum, default_value_t = Coder::ActiveSet)]
    coder: Coder,
    /// Hold the kernels to one instruction set: avx512, avx2, neon or portable
    #[arg(long, value_parser = simd_level)]
    simd: Option<SimdLevel>,
    /// Write `codes` [N, K] to this safetensors file
    #[arg(long)]
    out: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    threads: cli::Threads,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Coder {
    ActiveSet,
    Twist,
}

fn simd_level(name: &str) -> Result<SimdLevel, &'static str> {
    SimdLevel::available()
        .find(|level| format!("{level:?}").eq_ignore_ascii_case(name))
        .ok_or("this processor has no such instruction set")
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.threads.run(|| {
        let problem = Tensors::read(&args.problem)?;
        if problem.dtype("dictionary")? == Dtype::F64 {
            encode::<f64>(&args, &problem)
        } else {
            encode::<f32>(&args, &problem)
        }
    })
}

fn encode<T: Real>(args: &Args, problem: &Tensors) -> Outcome {
    let (dictionary, signals) =
        (Dictionary::<T>::new(problem.matrix("dictionary")?)?, problem.matrix("signals")?);
    let lasso = Lasso::new(args.lambda)
        .ridge(args.ridge)
        .non_negative(args.non_negative)
        .simd(args.simd.unwrap_or_else(SimdLevel::best));
    let lasso = match args.coder {
        Coder::ActiveSet => lasso,
        Coder::Twist => lasso.coder(Twist::default()),
    };
    let timed = || {
        let started = Instant::now();
        let solution = lasso.prepare(&dictionary)?.encode(&signals)?;
        jdl::Result::<_>::Ok((started.elapsed().as_secs_f64(), solution))
    };
    let (first, solution) = timed()?;
    let seconds = first.min(timed()?.0).min(timed()?.0);

    let (codes, count) = (&solution.codes, signals.ncols().max(1) as f64);
    let objective = lasso.prepare(&dictionary)?.costs(&signals, codes)?.iter().sum::<f64>() / count;
    if let Some(path) = &args.out {
        tensors::write(path, "codes", &codes.to_dense())?;
    }
    if let Some(lambda) = solution.largest_useful_lambda {
        eprintln!("every code is zero; lambda must be below {lambda:.6e} for any not to be");
    }
    if !solution.convergence.converged() {
        eprintln!("{} codes did not reach the tolerance", solution.convergence.unconverged());
    }
    let (non_zeros, violation) =
        (codes.non_zeros() as f64 / count, solution.convergence.violation());
    let line = match args.json {
        true => serde_json::json!({ "objective": objective, "seconds": seconds, "non_zeros": non_zeros, "violation": violation }).to_string(),
        false => format!("objective {objective:.8}, {non_zeros:.1} non-zeros a code, violation {violation:.1e}, {:.0} signals a second", codes.len() as f64 / seconds),
    };
    Ok(writeln!(std::io::stdout(), "{line}")?)
}
