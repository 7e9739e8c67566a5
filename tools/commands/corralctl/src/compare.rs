// SPDX-License-Identifier: GPL-2.0

//! `corralctl compare`. The work is `corral_harness`'s.

mod output;

use crate::{
    doctor::Hardware,
    failure::{require_root, warn, Failure},
    preload,
};
use anyhow::{ensure, Result};
use corral_control::PluginSpec;
use corral_harness::{
    account::is_root,
    comparison::{Comparison, LaunchEnv},
    report,
    results::{Outcome, Results},
    workload::{Variant, Workload, MAX_REPEATS},
};
use corral_io::print;
use std::path::PathBuf;

/// What a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

const FORMAT: &str = r#"A workload:
  version = 1
  repeats = 5                      # also: runs, warm_up

  [[program]]                      # also: name, copies, env, dir, cpus, user, preload,
                                   #   borrow, timeout_s
  command = ["primecount", "--legendre", "1e14"]

  [[program]]
  command = "xz -c data | cksum"   # a string goes to the shell

  [[variant]]                      # also: name, env; with no variant, each plugin is tried
  plugins = ["elastic"]
  parameters = { period_ms = 20 }

To see a server's latency beside the programs, which then borrow, add:
  [service]                        # also: name, env, dir, cpus, user, ready_timeout_s
  command = "redis-server --port 0 --unixsocket redis.sock --save ''"
  ready = "redis-cli -e -s redis.sock ping"

  [load]                           # also: name, env, dir, cpus, user, timeout_s
  command = "redis-benchmark -s redis.sock -t set"
  latency = "p99 max {} {} {p50:ms} {} {p99:ms}"   # its output, with the numbers marked

The programs run as the user who ran sudo. Ctrl-C ends them, puts the machine back and reports
the finished runs."#;

#[derive(clap::Args)]
#[command(after_help = FORMAT)]
pub(crate) struct Arguments {
    /// The programs to run together, and the plugins to try
    #[arg(value_name = "WORKLOAD.toml")]
    workload: PathBuf,

    /// The HTML report [default: WORKLOAD.html in this directory]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Print the results and every run as JSON, in place of the report
    #[arg(long)]
    json: bool,

    /// Save that JSON to a file
    #[arg(long, value_name = "FILE")]
    save_json: Option<PathBuf>,

    /// Repeat everything this often, whatever the workload says
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_REPEATS as i64))]
    repeats: Option<u8>,

    /// Check the workload against this machine; run no program and change nothing
    #[arg(long, conflicts_with = "json")]
    check: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<(), Failure> {
    let mut workload = Workload::read(&arguments.workload)?;
    workload.repeats = arguments.repeats.map_or(workload.repeats, usize::from);
    let hardware = Hardware::of_this_machine();
    workload.keep_variants(|variant| check_hardware(variant, &hardware))?;
    let launch_env = LaunchEnv::new(&workload, || preload::variables(&preload::find()?))?;
    let mut outputs = output::prepare(arguments)?;
    if arguments.check {
        return Ok(print(check_report(&workload))?);
    }
    require_root("switch plugins and make cgroups, as this does")?;
    let interrupted = || Failure::new(INTERRUPTED, "interrupted");
    let comparison = Comparison::prepare(workload, launch_env)?.ok_or_else(interrupted)?;
    comparison.plan().iter().for_each(warn);

    // Each step is taken whatever became of the others. The files go before the terminal,
    // which may have gone or be stopped.
    let (results, restored) = comparison.run();
    if !results.has_runs() {
        outputs.clear();
    }
    let saved = Vec::from_iter(outputs.iter().map(|file| output::save(file, &results)));
    let steps = [restored, show(&results, arguments.json)];
    let mut errors = Vec::from_iter(steps.into_iter().filter_map(Result::err));
    for outcome in saved {
        outcome.map_or_else(|error| errors.push(error), warn);
    }
    errors.iter().for_each(|error| warn(format!("{error:#}")));
    match results.outcome {
        Outcome::Complete if errors.is_empty() => Ok(()),
        Outcome::Complete => Err(Failure::new(1, "all trials ran, but see above")),
        Outcome::Interrupted => Err(interrupted()),
        Outcome::Failed(reason) => Err(Failure::new(1, reason)),
    }
}

/// Some plugins start where they can do nothing, so the kernel's refusal is not enough.
fn check_hardware(variant: &Variant, hardware: &Hardware) -> Result<()> {
    for plugin in variant.plugins.iter().map(PluginSpec::name) {
        let missing = hardware.missing_for(plugin).join(" and ");
        ensure!(
            missing.is_empty(),
            "{plugin} needs {missing}; `corralctl doctor` says more"
        );
    }
    Ok(())
}

fn check_report(workload: &Workload) -> String {
    let variants = workload.variant_names();
    let mut lines = vec![format!("The workload is valid. Its variants: {variants}")];
    lines.extend(workload.left_out.iter().cloned());
    if !is_root() && workload.commands().any(|program| program.user.is_some()) {
        lines.push("To check its programs as their users, use sudo.".into());
    }
    lines.join("\n")
}

fn show(results: &Results, as_json: bool) -> Result<()> {
    if as_json {
        print(report::json(results))?;
    } else if results.has_runs() {
        print(report::text(results))?;
    }
    Ok(())
}
