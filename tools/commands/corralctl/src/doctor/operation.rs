// SPDX-License-Identifier: GPL-2.0

//! Whether the running system lets Corral work, and whether it is working.

use super::{
    finding::{Finding, Status},
    System,
};
use crate::{
    config::{File, DEFAULT_PATH},
    preload, sysfs,
};

pub(super) fn examine(system: &System) -> Vec<Finding> {
    let findings = [
        cgroups(system),
        resctrl(system),
        panic_on_oops(system),
        state(system),
    ];
    findings.into_iter().chain(configuration(system)).collect()
}

fn cgroups(system: &System) -> Finding {
    match system.mount_of("cgroup2") {
        Some(place) => Status::Ok.of("cgroup_v2", format!("mounted on {place}")),
        None => Status::Warning
            .of("cgroup_v2", "not mounted, so only pids can be attached, and no cgroups or units")
            .cure("boot with systemd.unified_cgroup_hierarchy=1, or: sudo mount -t cgroup2 none /sys/fs/cgroup"),
    }
}

fn resctrl(system: &System) -> Finding {
    match system.mount_of("resctrl") {
        None => Status::Ok.of("resctrl", "not mounted"),
        Some(place) => Status::Warning
            .of(
                "resctrl",
                "mounted, so Corral leaves the cache and bandwidth registers to it",
            )
            .cure(format!("if nothing needs it: sudo umount {place}")),
    }
}

fn panic_on_oops(system: &System) -> Finding {
    match system.text("/proc/sys/kernel/panic_on_oops").as_str() {
        "" => Status::Note.of("panic_on_oops", "it cannot be read"),
        "0" => Status::Ok.of(
            "panic_on_oops",
            "off, so a plugin that panics is only ejected",
        ),
        _ => Status::Warning
            .of(
                "panic_on_oops",
                "on, so a plugin that panics takes the machine down",
            )
            .cure("sudo sysctl kernel.panic_on_oops=0"),
    }
}

fn state(system: &System) -> Finding {
    const USE: &str = "sudo corralctl use PLUGIN";
    if !system.is_corral_loaded() {
        return Status::Note.of("state", "Corral is not loaded").cure(USE);
    }
    let (plugins, threads) = (system.corral("plugin"), system.corral("managed"));
    match system.corral("state").as_str() {
        "failed" => (Status::Failed.of("state", system.corral("last_exit")))
            .cure(format!("see `sudo dmesg`; to start again: {USE}")),
        "idle" => Status::Note.of("state", "no plugin is active").cure(USE),
        _ if threads == "0" => Status::Note
            .of(
                "state",
                format!("active: {plugins}, with nothing to manage"),
            )
            .cure("sudo corralctl attach UNIT, or: sudo corralctl run -- COMMAND"),
        _ if plugins == "elastic" && system.corral("plugins/elastic/stats/lent_cpus") == "0" => {
            Status::Note
                .of("state", "active: elastic, which is lending no CPU now")
                .cure("it needs idle cores, and a borrower: sudo corralctl run -- COMMAND")
        }
        _ => Status::Ok.of(
            "state",
            format!("active: {plugins}; managed threads: {threads}"),
        ),
    }
}

fn configuration(system: &System) -> Option<Finding> {
    let path = Some(system.path(DEFAULT_PATH)).filter(|it| it.exists())?;
    Some(match File::read(&path) {
        Ok(_) => Status::Ok.of("configuration", format!("{DEFAULT_PATH} is valid")),
        Err(error) => Status::Warning
            .of(
                "configuration",
                format!("{error:#}").lines().next().unwrap_or_default(),
            )
            .cure("mend it, or it is not applied at boot; `corralctl apply --check` says more"),
    })
}

/// What depends on who runs which `corralctl`.
pub(super) fn of_this_process() -> Vec<Finding> {
    let device = match sysfs::open_device() {
        Ok(device) => device.map(|_| Status::Ok.of("device", "/dev/corral can be opened")),
        Err(error) => Some(
            (Status::Warning.of("device", error.to_string()))
                .cure("elsewhere, see to its mode in the udev rule 60-corral.rules"),
        ),
    };
    let preload = match preload::find() {
        Ok(folder) => Status::Ok.of("preload", format!("in {}", folder.display())),
        Err(_) => Status::Warning
            .of(
                "preload",
                "libcorral_omp.so is missing, and `corralctl run` needs it",
            )
            .cure("install the corral-tools package, or in a checkout: make && sudo make install"),
    };
    device.into_iter().chain([preload]).collect()
}
