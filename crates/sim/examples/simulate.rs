use std::process::ExitCode;

use clap::Parser;
use offpeak_sim::{Tally, simulate, simulate_laptop};

/// Puts offpeak's rules and store through random jobs and faults on a virtual clock
#[derive(Parser)]
struct Args {
    /// Try one seed after another until this many years have been simulated
    #[arg(long, default_value_t = 1.0)]
    years: f64,

    /// The first seed
    #[arg(long, value_name = "SEED", default_value_t = 0)]
    from: u64,

    /// Stop once this many seeds have failed
    #[arg(long, value_name = "N", default_value_t = 1)]
    failures: u32,

    /// Run this seed alone, and print every event and the history that is left
    #[arg(long, value_name = "SEED", conflicts_with_all = ["years", "from", "failures"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let (mut total, mut failed) = (Tally::default(), 0);
    for seed in args.replay.unwrap_or(args.from).. {
        let decades = (total.years() / 10.0).floor();
        for story in [simulate, simulate_laptop] {
            let trace = args.replay.map(|_| Box::new(|line: &str| println!("{line}")) as Box<_>);
            match story(seed, trace) {
                Ok(tally) => total.add(&tally),
                Err(failure) => {
                    eprintln!("{failure}");
                    failed += 1;
                }
            }
        }
        if total.years() / 10.0 >= decades + 1.0 {
            eprintln!("through seed {seed}: {:.0} years passed, {failed} failures", total.years());
        }
        if args.replay.is_some() || total.years() >= args.years || failed >= args.failures {
            break;
        }
    }
    print!("{total}");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
