// SPDX-License-Identifier: GPL-2.0

//! `corralctl record`: copies what the active plugins see from the kernel to a file.

mod child;
mod output;
mod stream;

use crate::{
    failure::{warn, Failure, LOAD_A_PLUGIN},
    sysfs,
};
use anyhow::{ensure, Context, Result};
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use corral_policy::recording::Record;
use corral_signals::Interruption;
use output::Output;
use rustix::process::Signal;
use std::{
    ffi::OsString,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};
use stream::RecordStream;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The file to write; an old one is replaced at the first decision
    #[arg(long, short, value_name = "FILE", default_value = "corral.rec")]
    output: PathBuf,

    /// Stop after this long
    #[arg(long, value_name = "N", value_parser = seconds)]
    seconds: Option<Duration>,

    /// Stop after this many decisions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    decisions: Option<u64>,

    /// Run this as `corralctl run` does, and stop when it ends
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.parse().map(Duration::try_from_secs_f64) {
        Ok(Ok(time)) if !time.is_zero() => Ok(time),
        _ => Err("it must be a number above 0, such as 10 or 0.5"),
    }
}

pub(crate) fn record(arguments: &Arguments) -> Result<ExitCode, Failure> {
    // All that can be checked comes before the plugins are disturbed.
    let mut output = Output::prepare(&arguments.output)?;
    let command = child::prepare(&arguments.command)?;
    let lock = Lock::for_plugins()?;
    let interruption = Interruption::catch()?;

    let stream = RecordStream::open()?;
    announce(&sysfs::plugins().context("cannot read the active plugins")?);
    let child = command.map(|mut command| command.spawn()).transpose();
    let mut child = child.context("cannot run the command")?;
    // Then a limit on the file's size is an error like a full disk. This comes after the spawn,
    // since the child would inherit it.
    corral_signals::ignore(Signal::XFSZ.as_raw());
    let start = Instant::now();
    let mut is_over = || {
        interruption.has_come()
            || start.elapsed() >= arguments.seconds.unwrap_or(Duration::MAX)
            || child.as_mut().is_some_and(child::has_ended)
    };
    let copied = copy(stream, &mut output, arguments.decisions, &mut is_over);
    drop(lock);
    let recorded = copied.and_then(|count| output.close().map(|()| count));
    let path = &arguments.output;
    match &recorded {
        Ok(count) => warn(format_args!("wrote {count} decisions to {path:?}")),
        Err(error) => warn(format_args!("{error:#}; {}", output.state())),
    }

    let status = child.map_or(Ok(0), |child| child::wait(child, &interruption))?;
    Ok(ExitCode::from(if recorded.is_ok() { status } else { 1 }))
}

fn announce(plugins: &[String]) {
    warn(match plugins.join(" and ").as_str() {
        "" => format!(
            "no plugin is active, so there is nothing to record until one is; to load one: \
             {LOAD_A_PLUGIN}"
        ),
        names => format!(
            "recording {names}, from a fresh start; the current plan stays until the next one"
        ),
    });
}

/// Returns the number of decisions.
fn copy(
    mut stream: RecordStream,
    output: &mut Output,
    max_decisions: Option<u64>,
    is_over: &mut dyn FnMut() -> bool,
) -> Result<u64> {
    output.write(stream.latest_bytes())?;
    let mut decisions = 0;
    while Some(decisions) != max_decisions && stream.advance(is_over)? {
        output.write(stream.latest_bytes())?;
        match stream.decode_unless_question()? {
            None => output.commit()?,
            Some(Record::Answer { .. }) => decisions += 1,
            Some(Record::Gap { plugin, reason }) => warn(format_args!(
                "there is a gap in the recording of {plugin}: {}",
                printable(&reason)
            )),
            _ => {}
        }
    }
    ensure!(output.is_committed(), "no plugin made a decision");
    Ok(decisions)
}
