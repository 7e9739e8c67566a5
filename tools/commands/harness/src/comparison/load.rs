// SPDX-License-Identifier: GPL-2.0

//! Collects the latencies that the load generator prints, run by run.

use super::capture::Capture;
use crate::workload::{LatencyPattern, Service};
use anyhow::{anyhow, ensure, Context, Result};
use corral_io::escape::quoted;
use std::sync::{Mutex, PoisonError};

/// Of the standard output of one run.
const MAX_OUTPUT_MIB: u64 = 4;

pub(super) struct LatencyLog<'a> {
    /// The load generator's, fit to print.
    pub(super) name: String,
    pub(super) stdout: Capture,
    pattern: &'a LatencyPattern,
    /// The percentiles of each run, in milliseconds.
    runs: Mutex<Vec<Vec<f64>>>,
}

impl<'a> LatencyLog<'a> {
    pub(super) fn new(service: &'a Service) -> Result<Self> {
        Ok(Self {
            name: format!("the load generator {}", quoted(&service.load.name)),
            stdout: Capture::stdout()?,
            pattern: &service.latency,
            runs: Mutex::default(),
        })
    }

    pub(super) fn check_size(&self) -> Result<()> {
        ensure!(
            self.stdout.length() <= MAX_OUTPUT_MIB << 20,
            "{} printed more than the limit of {MAX_OUTPUT_MIB} MiB in a run; make it quieter",
            self.name
        );
        Ok(())
    }

    /// Reads the output of the last of `finished` runs, unless that has been read. Call it before
    /// the next run replaces the output.
    pub(super) fn catch_up(&self, finished: usize) -> Result<()> {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        if runs.len() >= finished {
            return Ok(());
        }
        self.check_size()?;
        let output = self.stdout.head(MAX_OUTPUT_MIB << 20)?;
        let latencies = if output.trim().is_empty() {
            Err(anyhow!("its standard output is empty"))
        } else {
            self.pattern.find(&output)
        };
        let latencies = latencies.with_context(|| format!("no latency from {}", self.name));
        runs.push(latencies.map_err(|error| self.stdout.explain(error))?);
        Ok(())
    }

    pub(super) fn into_runs(self) -> Vec<Vec<f64>> {
        let runs = self.runs.into_inner();
        runs.unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::example_with_service;
    use std::io::Write;

    fn print(log: &LatencyLog<'_>, text: &str) {
        let mut stdout = log.stdout.reset().unwrap();
        stdout.write_all(text.as_bytes()).unwrap();
    }

    #[test]
    fn each_finished_run_is_read_once() {
        let service = example_with_service().workload.service.unwrap();
        let log = LatencyLog::new(&service).unwrap();
        log.catch_up(0).unwrap();
        print(&log, "1 2");
        log.catch_up(1).unwrap();
        print(&log, "3 4");
        log.catch_up(2).unwrap();
        print(&log, "a run that was killed");
        log.catch_up(2).unwrap();
        assert_eq!(log.into_runs(), [[1.0, 2.0], [3.0, 4.0]]);
    }

    #[test]
    fn output_without_latencies_shows_the_cause() {
        let service = example_with_service().workload.service.unwrap();
        let log = LatencyLog::new(&service).unwrap();
        for (output, expected) in [
            ("\n", "\"load\": its standard output is empty"),
            (
                "refused\x1b",
                "nothing; its standard output ends:\n  refused\\u{1b}",
            ),
            (
                &"1 2\n".repeat((1 << 20) + 1),
                "more than the limit of 4 MiB",
            ),
        ] {
            print(&log, output);
            let error = log.catch_up(1).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
