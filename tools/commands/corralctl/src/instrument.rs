// SPDX-License-Identifier: GPL-2.0

//! A plugin that measures this process's children, in place of the plugins that were active.

use crate::{failure::require_root, sysfs};
use anyhow::{ensure, Context, Result};
use corral_control::{Interruption, Transaction};
use corral_harness::{account::Account, lock::Lock};
use rustix::process::{kill_process_group, Pid, Signal};
use std::{
    fmt::Display,
    os::unix::process::CommandExt,
    process::{self, Child, Command, ExitStatus, Stdio},
    str::FromStr,
    thread,
    time::Duration,
};

/// Dropping it puts the plugins back as they were.
pub(crate) struct Instrument {
    name: &'static str,
    user: Option<Account>,
    interruption: Interruption,
    _changes: Transaction,
}

/// Takes the lock that `corralctl command` must hold while it has an instrument.
pub(crate) fn lock(command: &str) -> Result<Lock> {
    require_root("replace the plugins, as this does for a while")?;
    Lock::for_measurement(command)
}

impl Instrument {
    /// Activates the plugin `name`, attaches this process, and makes that its `application`.
    /// The caller holds the lock for a measurement.
    pub(crate) fn activate(name: &'static str) -> Result<Self> {
        let user = Account::of_sudo_user()?;
        let interruption = Interruption::catch()?;
        let mut changes = Transaction::default();
        changes.load(name)?;
        changes.activate(&[name])?;
        let instrument = Self {
            name,
            user,
            interruption,
            _changes: changes,
        };

        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        device.attach().context("cannot attach this process")?;
        let mut applications = device.applications()?.into_iter();
        let own = applications.find(|app| app.pid.map(u32::from) == Some(process::id()));
        let own = own.context("an exclusion covers this process; see `rules`")?;
        instrument.set("application", own.id)?;
        Ok(instrument)
    }

    /// Returns once the plugin has acted on the new `value`.
    pub(crate) fn set(&self, parameter: &str, value: impl Display) -> Result<()> {
        sysfs::write(&format!("plugins/{}/{parameter}", self.name), value)?;
        self.await_decision()
    }

    pub(crate) fn statistic<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        Ok(sysfs::read(&format!("plugins/{}/stats/{name}", self.name))?)
    }

    /// Whether the counts are `measured` by hardware or `modelled` by the testbed.
    pub(crate) fn evidence(&self) -> Result<&'static str> {
        Ok(match sysfs::read::<String>("features/counters")?.as_str() {
            "modelled" => "modelled",
            _ => "measured",
        })
    }

    /// Runs `command` as the user who ran sudo. Errors call it `shown`, and it must succeed. Calls
    /// `poll` now and then, and last when the plugin has seen all of the run.
    pub(crate) fn run(
        &self,
        command: &mut Command,
        shown: &str,
        mut poll: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        if let Some(user) = &self.user {
            user.apply_to(command);
        }
        // Each run must do the same work, and input could be read only once.
        let child = command.stdin(Stdio::null()).process_group(0).spawn();
        let mut child = child.with_context(|| format!("cannot run {shown}"))?;
        let status = self.wait(&mut child, &mut poll).or_else(|error| {
            // The child's id is not reused before it is waited for, so this kills nothing else.
            let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
            let _ = child.kill();
            child.wait()?;
            Err(error)
        })?;
        ensure!(
            status.success(),
            "{shown} failed ({status}); nothing was written"
        );
        self.await_decision()?;
        poll()
    }

    fn wait(&self, child: &mut Child, poll: &mut dyn FnMut() -> Result<()>) -> Result<ExitStatus> {
        loop {
            self.check_signals()?;
            poll()?;
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            thread::sleep(Duration::from_millis(100));
        }
    }

    /// Waits for a whole decision that began after this call.
    pub(crate) fn await_decision(&self) -> Result<()> {
        let awaited = self.statistic::<u64>("decisions")? + 2;
        while self.statistic::<u64>("decisions")? < awaited {
            self.check_signals()?;
            ensure!(
                sysfs::plugins()? == [self.name],
                "the plugins changed meanwhile: {}",
                sysfs::read::<String>("last_exit")?
            );
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn check_signals(&self) -> Result<()> {
        ensure!(
            !self.interruption.has_come(),
            "interrupted; nothing was written"
        );
        Ok(())
    }
}
