// SPDX-License-Identifier: GPL-2.0

//! `corralctl record`: copies what the active plugins see from the kernel to a file.

mod child;
mod feed;
mod output;

use crate::{
    failure::{warn, Failure, LOAD_A_PLUGIN},
    sysfs,
};
use anyhow::{ensure, Result};
use child::Child;
use corral_harness::lock::Lock;
use corral_io::escape::printable;
use corral_policy::recording::Record;
use corral_signals::{catchable, Interruption};
use feed::Feed;
use output::Output;
use signal_hook::consts::SIGXFSZ;
use std::{
    ffi::OsString,
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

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
    let time = (text.parse().ok()).and_then(|it| Duration::try_from_secs_f64(it).ok());
    (time.filter(|it| !it.is_zero())).ok_or("it must be a number above 0, such as 10 or 0.5")
}

pub(crate) fn record(arguments: &Arguments) -> Result<ExitCode, Failure> {
    supervise(arguments).map_err(|error| Failure::new(1, format!("{error:#}")))
}

fn supervise(arguments: &Arguments) -> Result<ExitCode> {
    // All that can be checked comes before the plugins are disturbed.
    let mut output = Output::prepare(&arguments.output)?;
    let command = Child::prepare(&arguments.command)?;
    let lock = Lock::for_plugins()?;
    let interruption = Interruption::catch()?;
    // Then a limit on the file's size is an error like a full disk.
    for signal in catchable(&[SIGXFSZ]) {
        signal_hook::flag::register(signal, Arc::default())?;
    }

    let feed = Feed::open()?;
    announce(&sysfs::plugins()?);
    let mut child = command.map(Child::spawn).transpose()?;
    let start = Instant::now();
    let mut is_over = || {
        interruption.has_come()
            || arguments.seconds.is_some_and(|it| start.elapsed() >= it)
            || child.as_mut().is_some_and(Child::has_ended)
    };
    let copied = copy(feed, &mut output, arguments.decisions, &mut is_over);
    drop(lock);
    let recorded = copied.and_then(|count| output.close().map(|()| count));
    match &recorded {
        Ok(count) => warn(format_args!(
            "wrote {count} decisions to {:?}",
            arguments.output
        )),
        Err(error) => warn(format_args!("{error:#}; {}", output.state())),
    }

    let status = child.map_or(Ok(0), |child| child.wait(&interruption))?;
    Ok(ExitCode::from(if recorded.is_ok() { status } else { 1 }))
}

fn announce(plugins: &[String]) {
    match plugins.is_empty() {
        true => warn(format_args!(
            "no plugin is active, so there is nothing to record until one is; to load one: \
             {LOAD_A_PLUGIN}"
        )),
        false => warn(format_args!(
            "recording {}, from a fresh start; the current plan stays until the next one",
            plugins.join(" and ")
        )),
    }
}

/// Returns the number of decisions.
fn copy(
    mut feed: Feed,
    output: &mut Output,
    most: Option<u64>,
    is_over: &mut dyn FnMut() -> bool,
) -> Result<u64> {
    output.write(feed.latest_bytes())?;
    let mut decisions = 0;
    while Some(decisions) != most {
        let Some(record) = feed.next(is_over)? else {
            break;
        };
        output.write(feed.latest_bytes())?;
        match record {
            Record::Question { .. } => output.commit()?,
            Record::Answer { .. } => decisions += 1,
            Record::Gap { plugin, reason } => warn(format_args!(
                "there is a gap in the recording of {plugin}: {}",
                printable(&reason)
            )),
            _ => {}
        }
    }
    ensure!(output.is_committed(), "no plugin made a decision");
    Ok(decisions)
}
