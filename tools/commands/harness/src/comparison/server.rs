// SPDX-License-Identifier: GPL-2.0

//! Starts the service for a trial, waits until it is ready, and stops it.

use super::{capture::Capture, Comparison};
use crate::cgroup::Cgroup;
use crate::launch::{self, Running};
use crate::workload::{Program, Service, Variant};
use anyhow::{anyhow, ensure, Error, Result};
use corral_io::escape::quoted;
use std::thread;
use std::time::{Duration, Instant};

/// Nothing is measured while the service starts or stops, so polling can be frequent.
const POLL: Duration = Duration::from_millis(10);
/// Between two attempts of `ready`.
const RETRY_DELAY: Duration = Duration::from_millis(50);
/// An attempt of `ready` gets at least this long, so that it can say why it fails.
const MIN_PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// From `SIGTERM` to `SIGKILL`.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// From closing its connections to exiting, for a server that is going down.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// All that it takes to start the service.
pub(super) struct Launcher<'a> {
    pub(super) comparison: &'a Comparison,
    pub(super) service: &'a Service,
    pub(super) variant: &'a Variant,
}

/// A service that has been started. Dropping it stops it.
pub(super) struct Server<'a> {
    /// Fit to print.
    name: String,
    running: Running<'a>,
    cgroup: &'a Cgroup,
    stdout: Capture,
    stderr: Capture,
}

impl<'a> Launcher<'a> {
    /// Returns once the service is ready.
    pub(super) fn start(&self) -> Result<Server<'a>> {
        let name = format!("the service {}", quoted(&self.service.server.name));
        let probe_output = Capture::new("the output of ready")?;
        // The load would otherwise measure a server that is outside the trial.
        ensure!(
            !self.probe(&probe_output, Duration::ZERO, || Ok(()))?,
            "ready succeeds before {name} has started; stop the other server that answers it, \
             or have ready ask this one"
        );

        let (stdout, stderr) = (Capture::stdout()?, Capture::stderr()?);
        let cgroup = &self.comparison.machine.service_cgroup;
        let mut server = Server {
            name,
            running: self.launch(&self.service.server, cgroup, [&stdout, &stderr])?,
            cgroup,
            stdout,
            stderr,
        };
        let (begin, timeout) = (Instant::now(), self.service.ready.timeout);
        let left = || timeout.saturating_sub(begin.elapsed());
        while !self.probe(&probe_output, left(), || server.watch())? {
            if left().is_zero() {
                return Err(probe_output.explain(server.explain(anyhow!(
                    "{} was not ready after {} s; raise its ready_timeout_s if it needs longer",
                    server.name,
                    timeout.as_secs()
                ))));
            }
            thread::sleep(RETRY_DELAY);
        }
        Ok(server)
    }

    /// Whether one attempt of `ready` succeeds in time. An error of `watch` ends the wait.
    fn probe(
        &self,
        output: &Capture,
        timeout: Duration,
        mut watch: impl FnMut() -> Result<()>,
    ) -> Result<bool> {
        // The load has not started, so its cgroup is free.
        let cgroup = &self.comparison.machine.load_cgroup;
        let mut probe = self.launch(&self.service.ready, cgroup, [output; 2])?;
        let waited = wait_until(timeout.max(MIN_PROBE_TIMEOUT), || {
            self.comparison.interruption.check()?;
            watch()?;
            output.trim();
            Ok(probe.exit_status()?.is_some())
        });
        let status = probe.exit_status();
        let killed = probe.kill().and(cgroup.kill());
        waited.and(killed)?;
        Ok(status?.is_some_and(|status| status.success()))
    }

    fn launch(
        &self,
        program: &'a Program,
        cgroup: &'a Cgroup,
        [stdout, stderr]: [&Capture; 2],
    ) -> Result<Running<'a>> {
        let launch_env = &self.comparison.launch_env;
        let mut command = launch_env.command(program, self.variant);
        command.stdout(stdout.reset()?).stderr(stderr.reset()?);
        let cpus = program.cpus_or(self.comparison.results.host.cpus);
        let placement = launch_env.placement(program, cpus);
        launch::start(&program.name, command, cgroup, placement)
    }
}

impl Server<'_> {
    /// Fails if the service has ended, and frees the memory of its older output.
    pub(super) fn watch(&mut self) -> Result<()> {
        self.stdout.trim();
        self.stderr.trim();
        let Some(status) = self.running.exit_status()? else {
            return Ok(());
        };
        let hint = if status.success() {
            "; it must stay in the foreground"
        } else {
            ""
        };
        Err(self.explain(anyhow!("{} has ended ({status}){hint}", self.name)))
    }

    /// Fails if the service is about to end. A client may notice that before we can.
    pub(super) fn ensure_survives(&mut self) -> Result<()> {
        wait_until(EXIT_TIMEOUT, || self.watch().map(|()| false))
    }

    /// Some servers, such as Redis, log their errors to the standard output.
    fn explain(&self, error: Error) -> Error {
        self.stdout.explain(self.stderr.explain(error))
    }

    /// A server that is killed outright leaves sockets and locks, and has to recover in the next
    /// trial.
    fn shut_down(&mut self) -> Result<()> {
        if self.running.terminate_group()? {
            wait_until(STOP_TIMEOUT, || {
                self.stdout.trim();
                self.stderr.trim();
                Ok(self.running.exit_status()?.is_some() && !self.cgroup.is_populated()?)
            })?;
        }
        Ok(())
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        // Each step is taken whatever became of the one before. A server that survives them all
        // answers the next trial's first `ready`, which reports it.
        let _ = self.shut_down();
        let _ = self.cgroup.kill();
        let _ = self.running.kill_and_reap();
    }
}

/// Returns when `is_done` says so or fails, or else after `timeout`.
fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let begin = Instant::now();
    while !is_done()? && begin.elapsed() < timeout {
        thread::sleep(POLL);
    }
    Ok(())
}
