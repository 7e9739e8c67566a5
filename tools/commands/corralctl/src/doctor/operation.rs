// SPDX-License-Identifier: GPL-2.0

//! Whether the running system lets Corral work, and whether it is working.

use super::{Finding, Status, System};
use crate::{
    config::{File, DEFAULT_PATH},
    preload, sysfs,
};

pub(super) fn cgroups(system: &System) -> Finding {
    const MOUNT: &str = "boot with systemd.unified_cgroup_hierarchy=1, or: \
                         sudo mount -t cgroup2 none /sys/fs/cgroup";
    match system.mount_of("cgroup2") {
        Some(place) => Status::Ok.with(format!("mounted on {place}")),
        None => Status::Warning
            .with("not mounted, so only pids can be attached, and no cgroups or units")
            .cure(MOUNT),
    }
}

pub(super) fn resctrl(system: &System) -> Finding {
    match system.mount_of("resctrl") {
        None => Status::Ok.with("not mounted"),
        Some(place) => Status::Warning
            .with("mounted, so Corral leaves the cache and bandwidth registers to it")
            .cure(format!("if nothing needs it: sudo umount {place}")),
    }
}

pub(super) fn panic_on_oops(system: &System) -> Finding {
    match system.text("/proc/sys/kernel/panic_on_oops").as_str() {
        "" => Status::Note.with("it cannot be read"),
        "0" => Status::Ok.with("off, so a plugin that panics is only ejected"),
        _ => Status::Warning
            .with("on, so a plugin that panics takes the machine down")
            .cure("sudo sysctl kernel.panic_on_oops=0"),
    }
}

/// Only a machine whose CPUs are on several nodes is judged.
pub(super) fn numa_balancing(system: &System) -> Option<Finding> {
    const OFF: &str = "so a program's memory cannot follow it to another node";
    /// The bit of the mode that moves memory between such nodes. The other is for memory tiers.
    const NORMAL_MODE: u32 = 1;
    let nodes = system.text("/sys/devices/system/node/has_cpu");
    if !nodes.contains([',', '-']) {
        return None;
    }
    Some(
        match system
            .text("/proc/sys/kernel/numa_balancing")
            .parse::<u32>()
        {
            Ok(mode) if mode & NORMAL_MODE != 0 => Status::Ok.with("on"),
            Ok(mode) => Status::Warning.with(format!("off, {OFF}")).cure(format!(
                "sudo sysctl kernel.numa_balancing={}",
                mode | NORMAL_MODE
            )),
            Err(_) => Status::Warning
                .with(format!("not in this kernel, {OFF}"))
                .cure("use a kernel with CONFIG_NUMA_BALANCING"),
        },
    )
}

pub(super) fn peak(system: &System) -> Option<Finding> {
    let source = system.corral("peak_mbps_source");
    Some(match system.corral("peak_mbps").as_str() {
        "" => return None,
        "unknown" => Status::Note
            .with(source)
            .cure("to measure it now: echo measure | sudo tee /sys/kernel/corral/peak_mbps"),
        mbps => Status::Ok.with(format!("{mbps} MB/s for each socket ({source})")),
    })
}

pub(super) fn state(system: &System) -> Finding {
    const USE: &str = "sudo corralctl use PLUGIN";
    if !system.is_corral_loaded() {
        return Status::Note.with("Corral is not loaded").cure(USE);
    }
    let (plugins, threads) = (system.corral("plugin"), system.corral("managed"));
    match system.corral("state").as_str() {
        "failed" => Status::Failed
            .with(system.corral("last_exit"))
            .cure(format!("see `sudo dmesg`; to start again: {USE}")),
        "idle" => Status::Note.with("no plugin is active").cure(USE),
        _ if threads == "0" => Status::Note
            .with(format!("active: {plugins}, with nothing to manage"))
            .cure("sudo corralctl attach UNIT, or: sudo corralctl run -- COMMAND"),
        _ if plugins == "elastic" && system.corral("plugins/elastic/stats/lent_cpus") == "0" => {
            Status::Note
                .with("active: elastic, which is lending no CPU now")
                .cure("it needs idle cores, and a borrower: sudo corralctl run -- COMMAND")
        }
        _ => Status::Ok.with(format!("active: {plugins}; managed threads: {threads}")),
    }
}

pub(super) fn configuration(system: &System) -> Option<Finding> {
    let path = system.path(DEFAULT_PATH);
    path.exists().then(|| match File::read(&path) {
        Ok(_) => Status::Ok.with(format!("{DEFAULT_PATH} is valid")),
        Err(error) => Status::Warning
            .with(format!("{error:#}").lines().next().unwrap_or_default())
            .cure("mend it, or it is not applied at boot; `corralctl apply --check` says more"),
    })
}

pub(super) fn device() -> Option<Finding> {
    Some(match sysfs::open_device().transpose()? {
        Ok(_) => Status::Ok.with("/dev/corral can be opened"),
        Err(error) => Status::Warning
            .with(error.to_string())
            .cure("elsewhere, see to its mode in the udev rule 60-corral.rules"),
    })
}

pub(super) fn preload() -> Finding {
    match preload::find() {
        Ok(directory) => Status::Ok.with(format!("in {}", directory.display())),
        Err(_) => Status::Warning
            .with("libcorral_omp.so is missing, and `corralctl run` needs it")
            .cure("install the corral-tools package, or in a checkout: make && sudo make install"),
    }
}
