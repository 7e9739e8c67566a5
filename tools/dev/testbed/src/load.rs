// SPDX-License-Identifier: GPL-2.0

//! The load program: stays on its CPUs until they have counted so many instructions for it.
//!
//! A run begins at the very instruction with which the one before ended, and its end is placed
//! between the two readings around it. The readings are a tick apart, and this keeps a run's length
//! from being rounded up to whole ticks.

use crate::counter::{Counter, Reading};
use crate::sysfs;
use anyhow::{bail, Context, Result};
use corral::{Beacon, Reuse};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{process, thread};

#[derive(clap::Args)]
pub struct Options {
    /// A profile or trace, or several as NAME:INSTRUCTIONS, which follow each other in a cycle.
    #[arg(required = true)]
    phases: Vec<String>,
    /// What each thread retires in one run.
    #[arg(long, short, default_value_t = 1_000_000_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1_000_000..=1_000_000_000_000_000))]
    instructions: u64,
    /// A run ends when the last of this many threads has done its part.
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    /// Stop after this many runs.
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    runs: u64,
    /// Run again and again, until killed.
    #[arg(long, conflicts_with = "runs")]
    repeat: bool,
    /// Announce this before the first run, and wait to be admitted.
    #[arg(long, value_name = "reuse|stream,BYTES,MS", value_parser = parse_beacon)]
    beacon: Option<Beacon>,
}

fn parse_beacon(text: &str) -> Result<Beacon> {
    let (reuse, bytes, ms) = match Vec::from_iter(text.split(','))[..] {
        ["reuse", bytes, ms] => (Reuse::Reuse, bytes, ms),
        ["stream", bytes, ms] => (Reuse::Stream, bytes, ms),
        _ => bail!("write it as in reuse,1048576,500"),
    };
    Ok(Beacon {
        reuse,
        footprint_bytes: bytes.parse()?,
        duration: Duration::from_millis(ms.parse()?),
    })
}

/// The runs that some threads have finished and others have not.
struct Finishes {
    threads: u16,
    completed: u64,
    last_end: Instant,
    /// For each such run, how many have finished it and when the last did.
    open: VecDeque<(u16, Instant)>,
}

impl Finishes {
    fn new(threads: u16, start: Instant) -> Self {
        Self {
            threads,
            completed: 0,
            last_end: start,
            open: VecDeque::new(),
        }
    }

    /// Notes that one thread finished `run` at `time`. If it is the last, returns the run's length.
    fn note(&mut self, run: u64, time: Instant) -> Option<Duration> {
        let index = (run - self.completed) as usize;
        if index == self.open.len() {
            self.open.push_back((0, time));
        }
        let (finished, end) = self.open[index];
        let (finished, end) = (finished + 1, end.max(time));
        self.open[index] = (finished, end);
        (finished == self.threads).then(|| {
            self.open.pop_front();
            self.completed += 1;
            end - std::mem::replace(&mut self.last_end, end)
        })
    }
}

pub fn run(options: &Options) -> Result<()> {
    let _announcement = options.beacon.map(Beacon::announce);
    sysfs::bind(&options.phases)?;
    let leader = Worker::new()?;
    let finishes = Mutex::new(Finishes::new(options.threads, leader.start.time));
    // The others may never end, so a thread that fails ends the process.
    let or_exit = |result: Result<()>| {
        if let Err(error) = result {
            crate::report(&error);
            process::exit(1);
        }
    };
    let help = || Worker::new()?.work(options, &finishes);
    thread::scope(|scope| {
        for _ in 1..options.threads {
            let started = thread::Builder::new().spawn_scoped(scope, || or_exit(help()));
            or_exit(started.map(drop).context("cannot start a thread"));
        }
        or_exit(leader.work(options, &finishes));
    });
    Ok(())
}

/// One thread.
struct Worker {
    halt: File,
    counter: Counter,
    start: Reading,
}

impl Worker {
    fn new() -> Result<Self> {
        let (halt, mut counter) = (sysfs::open("halt")?, Counter::open()?);
        let start = counter.read()?;
        Ok(Self {
            halt,
            counter,
            start,
        })
    }

    fn work(mut self, options: &Options, finishes: &Mutex<Finishes>) -> Result<()> {
        let (mut earlier, mut later, mut goal) = (self.start, self.start, self.start.instructions);
        for run in (0..).take_while(|&run| options.repeat || run < options.runs) {
            goal += options.instructions;
            while later.instructions < goal {
                self.halt.write_all(b"1").context("the testbed has gone")?;
                (earlier, later) = (later, self.counter.read()?);
            }
            let mut finishes = finishes.lock().expect("a panic ends the process");
            if let Some(length) = finishes.note(run, earlier.time_of(goal, later)) {
                writeln!(io::stdout(), "{:.6}", length.as_secs_f64()).context("cannot print")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_ends_with_its_slowest_thread() {
        let start = Instant::now();
        let mut finishes = Finishes::new(2, start);
        let mut note = |run, seconds| {
            let length = finishes.note(run, start + Duration::from_secs(seconds));
            length.map(|length| length.as_secs())
        };
        assert_eq!([note(0, 1), note(1, 9)], [None, None]);
        assert_eq!([note(0, 3), note(1, 6)], [Some(3), Some(6)]);
    }
}
