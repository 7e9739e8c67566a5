// SPDX-License-Identifier: GPL-2.0

//! Drives `corral_profiler`, in place of the plugins that were active.

use crate::{failure::warn, sysfs};
use anyhow::{bail, ensure, Context, Result};
use corral_sim::{policy::Sample, profiles::Measurement};
use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    process::{self, Command},
    thread,
    time::Duration,
};

const MODULE: &str = "corral_profiler";

/// Dropping it puts the plugins back as they were.
pub(super) struct Profiler {
    /// What `plugin` said, if Corral was loaded.
    previous: Option<String>,
    was_loaded: bool,
    application: u64,
}

fn module_tool(tool: &str) -> Result<()> {
    let status = Command::new(tool).arg(MODULE).status();
    let status = status.with_context(|| format!("cannot run {tool}"))?;
    ensure!(status.success(), "`{tool} {MODULE}` failed");
    Ok(())
}

fn statistic(name: &str) -> Result<u64> {
    Ok(sysfs::read(&format!("plugins/profiler/stats/{name}"))?)
}

impl Profiler {
    /// Activates the plugin, and attaches this process so that its children are measured.
    pub(super) fn activate() -> Result<Self> {
        let is_root = Path::new("/proc/self")
            .metadata()
            .is_ok_and(|it| it.uid() == 0);
        ensure!(
            is_root,
            "profiling changes the cache's masks, which only root may do; use sudo"
        );
        let previous = sysfs::read::<String>("plugin").ok();
        let was_loaded = Path::new(sysfs::ROOT).join("plugins/profiler").exists();
        ensure!(
            !sysfs::plugins().is_ok_and(|active| active.iter().any(|name| name == "profiler")),
            "the profiler is in use; if no profile is being taken, run `rmmod {MODULE}`"
        );
        if !was_loaded {
            module_tool("modprobe")?;
        }
        let mut this = Self {
            previous,
            was_loaded,
            application: 0,
        };
        sysfs::write("plugin", "profiler")?;

        let device = sysfs::open_device()?.context("Corral is not loaded")?;
        device.attach().context("cannot attach this process")?;
        let mut applications = device.applications()?.into_iter();
        let own = applications.find(|it| it.pid.is_some_and(|pid| pid.get() == process::id()));
        this.application = own
            .context("an exclusion covers this process; see `rules`")?
            .id;
        Ok(this)
    }

    pub(super) fn cache_ways(&self) -> Result<u32> {
        self.await_decision()?;
        Ok(statistic("cache_ways")?.try_into()?)
    }

    /// What kind of evidence the counts are.
    pub(super) fn evidence(&self) -> Result<&'static str> {
        Ok(match sysfs::read::<String>("features/counters")?.as_str() {
            "modelled" => "modelled",
            _ => "measured",
        })
    }

    pub(super) fn begin(&self, ways: u32) -> Result<()> {
        sysfs::write("plugins/profiler/application", self.application)?;
        sysfs::write("plugins/profiler/ways", ways)?;
        self.await_decision()
    }

    pub(super) fn end(&self, name: &str, ways: u32) -> Result<Measurement> {
        self.await_decision()?;
        let total = |name| statistic(name).map(|count| count as f64);
        let stated = |name| total(name).map(|count| Some(count).filter(|&it| it > 0.0));
        let (Some(instructions), Some(cycles)) = (stated("instructions")?, stated("cycles")?)
        else {
            bail!(
                "nothing was counted: the command must run for at least 10 ms, and the processor \
                 count instructions, cycles and cache misses"
            );
        };
        let misses = total("misses")?;
        Ok(Measurement {
            name: name.into(),
            ways,
            ipc: instructions / cycles,
            references_per_kiloinstruction: stated("references")?.map(|it| 1e3 * it / instructions),
            misses_per_kiloinstruction: 1e3 * misses / instructions,
            occupancy_kb: stated("occupancy_bytes")?.map(|bytes| bytes / 1024.0),
            bandwidth_mbps: Some(1e3 * misses * Sample::LINE_BYTES as f64 / total("run_time_ns")?),
        })
    }

    /// Waits for a whole decision that began after this call.
    fn await_decision(&self) -> Result<()> {
        let awaited = statistic("decisions")? + 2;
        while statistic("decisions")? < awaited {
            if sysfs::plugins()? != ["profiler"] {
                bail!(
                    "the plugins changed meanwhile: {}",
                    sysfs::read::<String>("last_exit")?
                );
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    fn restore(&self) -> Result<()> {
        let switched = sysfs::write("plugin", self.previous.as_deref().unwrap_or("none"));
        if !self.was_loaded {
            module_tool("rmmod")?;
        }
        Ok(switched?)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        if let Err(error) = self.restore() {
            warn(format_args!("cannot put the plugins back: {error:#}"));
        }
    }
}
