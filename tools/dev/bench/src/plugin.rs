// SPDX-License-Identifier: GPL-2.0

//! Loads a plugin for as long as a benchmark needs it.

use crate::system;
use anyhow::{bail, ensure, Context, Result};
use corral_control::{module, sysfs};
use std::{fmt::Display, path::Path, str::FromStr};

/// A loaded plugin. After an error it stays loaded, and goes with the guest.
pub struct Plugin {
    pub name: &'static str,
}

/// Stops the active plugins, which stay loaded.
pub fn deactivate_all() -> Result<()> {
    Ok(sysfs::write("plugin", "none")?)
}

impl Plugin {
    pub fn load(name: &'static str) -> Result<Self> {
        system::modprobe(&module::of(name))?;
        let active = system::read("plugin")?;
        ensure!(active == name, "the active plugin is {active}, not {name}");
        Ok(Self { name })
    }

    pub fn with_settings(self, settings: &[(String, String)]) -> Result<Self> {
        for (parameter, value) in settings {
            self.set(parameter, value)?;
        }
        Ok(self)
    }

    pub fn set(&self, parameter: &str, value: impl Display) -> Result<()> {
        let file = format!("plugins/{}/{parameter}", self.name);
        let exists = Path::new(sysfs::ROOT).join(&file).exists();
        ensure!(exists, "{} has no parameter {parameter}", self.name);
        system::write(&file, &value.to_string())
    }

    pub fn statistic<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        Ok(sysfs::read(&format!("plugins/{}/stats/{name}", self.name))?)
    }

    /// The pid of the kernel thread that its last activation has started.
    pub fn thread(&self) -> Result<i32> {
        let name = format!("corral/{}", self.name);
        let mut threads = system::kernel_threads()?.into_iter();
        let thread = threads.rfind(|(_, comm)| *comm == name);
        let (pid, _) = thread.with_context(|| format!("{} has no thread", self.name))?;
        Ok(pid)
    }

    /// A time taken after the plugin was ejected would not be the plugin's.
    pub fn ensure_running(&self) -> Result<()> {
        let active = system::read("plugin")?;
        if !active.split(' ').any(|name| name == self.name) {
            bail!("{} has stopped: {}", self.name, system::read("last_exit")?);
        }
        Ok(())
    }

    pub fn unload(self) -> Result<()> {
        self.unload_with(&[])
    }

    /// Also unloads `others`, which use Corral too.
    pub fn unload_with(self, others: &[&str]) -> Result<()> {
        system::rmmod(&[&[&*module::of(self.name)], others, &[module::CORE]].concat())?;
        system::ensure_stock()
    }
}

/// A plugin that is loaded only for the variants that need it.
pub struct OnDemand<F> {
    load: F,
    plugin: Option<Plugin>,
}

impl<F: Fn() -> Result<Plugin>> OnDemand<F> {
    pub fn new(load: F) -> Self {
        Self { load, plugin: None }
    }

    /// Does `work` with the plugin running throughout if it `is_needed`, and else without Corral.
    pub fn run<T>(
        &mut self,
        is_needed: bool,
        work: impl FnOnce(Option<&Plugin>) -> Result<T>,
    ) -> Result<T> {
        if !is_needed {
            self.unload()?;
        } else if self.plugin.is_none() {
            self.plugin = Some((self.load)()?);
        }
        let outcome = work(self.plugin.as_ref())?;
        self.plugin.iter().try_for_each(Plugin::ensure_running)?;
        Ok(outcome)
    }

    pub fn unload(&mut self) -> Result<()> {
        self.plugin.take().map_or(Ok(()), Plugin::unload)
    }
}
