// SPDX-License-Identifier: GPL-2.0

//! Takes a snapshot of this machine. Looking attaches nothing and maps no page.

use super::{Allotment, Application, Cache, Group, Move, Name, Role, Rule, Snapshot, VERSION};
use crate::{failure::not_loaded, rule_target, sysfs};
use anyhow::Context;
use corral::{CpuSet, Details, Device, Origin};
use corral_control::rules;
use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::Path,
    thread,
    time::Duration,
};

/// While the module comes or goes, its files are incomplete for a moment.
const RETRIES: u32 = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// What a snapshot is taken for. Costly parts that this does not show are left out.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Json,
    Metrics,
    Status,
    Top,
}

impl Snapshot {
    /// `None` if the module is not loaded.
    pub(crate) fn read(purpose: Purpose) -> io::Result<Option<Self>> {
        let mut retries = 0..RETRIES;
        while sysfs::is_present() {
            match Self::read_once(purpose) {
                Err(_) if retries.next().is_some() => thread::sleep(RETRY_PAUSE),
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    /// For a command that has nothing to say without the module.
    pub(crate) fn require(purpose: Purpose) -> anyhow::Result<Self> {
        Self::read(purpose)?.with_context(not_loaded)
    }

    fn read_once(purpose: Purpose) -> io::Result<Self> {
        let mut features = sysfs::list("features")?;
        if matches!(purpose, Purpose::Status | Purpose::Top) {
            // Reading this file may interrupt a CPU in each package.
            features.retain(|name| name != "thread_director");
        }
        let mut snapshot = Self {
            version: VERSION,
            plugins: sysfs::plugins()?,
            state: sysfs::read("state")?,
            last_exit: sysfs::read("last_exit")?,
            scope: sysfs::read("scope")?,
            cpus: sysfs::read("cpus")?,
            big_cpus: cpus_or_none("big_cpus")?,
            slow_cpus: cpus_or_none("slow_cpus")?,
            peak_mbps: sysfs::read::<String>("peak_mbps")?.parse().ok(),
            peak_mbps_source: sysfs::read("peak_mbps_source")?,
            managed: sysfs::read("managed")?,
            features: values("features", features)?,
            events: values("events", sysfs::list("events")?)?,
            statistics: statistics()?,
            groups: groups()?,
            ..Self::default()
        };
        snapshot.rules = match purpose {
            Purpose::Metrics => None,
            // `top` needs the rules only to explain why nothing is managed.
            Purpose::Top if snapshot.managed > 0 => None,
            _ => readable_rules()?,
        };
        // An open device keeps the module loaded, so it is opened briefly, and only if need be.
        if snapshot.managed > 0 || !snapshot.plugins.is_empty() {
            let device = sysfs::open_device()?.ok_or(io::ErrorKind::NotFound)?;
            snapshot.caches = device.caches()?.into_iter().map(cache).collect();
            snapshot.applications = applications(&device)?;
        }
        Ok(snapshot)
    }
}

fn readable_rules() -> io::Result<Option<Vec<Rule>>> {
    let describe = |rule: rules::Rule| Rule {
        kind: rule.kind.into(),
        absent: rule_target::is_absent_cgroup(&rule.subject),
        subject: rule.subject,
    };
    match rules::all() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        rules => Ok(Some(rules?.into_iter().map(describe).collect())),
    }
}

fn cpus_or_none(file: &str) -> io::Result<CpuSet> {
    match sysfs::read::<String>(file)?.as_str() {
        "none" => Ok(CpuSet::default()),
        list => list.parse(),
    }
}

fn values<T>(directory: &str, names: Vec<String>) -> io::Result<BTreeMap<String, T>>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    let read = |name| sysfs::read(&format!("{directory}/{name}")).map(|value| (name, value));
    names.into_iter().map(read).collect()
}

fn statistics() -> io::Result<BTreeMap<String, BTreeMap<String, u64>>> {
    let numbers = |plugin: String| {
        let directory = format!("plugins/{plugin}/stats");
        let mut names = sysfs::list(&directory).ok()?;
        // The texts are for root alone, as they may name processes.
        names.retain(|name| {
            let file = fs::metadata(format!("{}/{directory}/{name}", sysfs::ROOT));
            file.is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
        });
        Some((plugin, values(&directory, names).ok()?))
    };
    // A plugin whose files cannot be read is being loaded or unloaded.
    let plugins = sysfs::list("plugins")?.into_iter();
    Ok(plugins.filter_map(numbers).collect())
}

fn applications(device: &Device) -> io::Result<Vec<Application>> {
    let listed = device.applications()?;
    let mut found = Vec::with_capacity(listed.len());
    for app in listed {
        match device.details(app.id) {
            // The application has ended since it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            details => found.push(application(app, details?)),
        }
    }
    Ok(found)
}

fn application(listed: corral::Application, details: Details) -> Application {
    let allotments = Vec::from_iter(details.allotments.iter().map(|allotment| Allotment {
        cache: allotment.cache,
        mask: allotment.mask,
        cap_mbps: allotment.cap_mbps,
    }));
    let origin = match listed.origin {
        Origin::Pid => "pid",
        Origin::Cgroup => "cgroup",
        Origin::Scope => "scope",
        Origin::Unknown => "unknown",
    };
    Application {
        id: listed.id,
        name: Name(listed.name.into_vec()),
        origin: origin.into(),
        pid: listed.pid,
        threads: listed.threads,
        runnable: listed.counts_runnable.then_some(listed.runnable),
        malleable: listed.malleable,
        has_runtime: listed.has_runtime,
        confined: listed.confined,
        cpus: listed.cpus,
        thread_cpus: details.thread_cpus,
        running_cpus: details.running_cpus,
        thread_target: listed.thread_target,
        class: details.class,
        speedup_factor: details.speedup.map(to_thousandths),
        efficiency: details.efficiency.map(to_thousandths),
        moves: details.moves,
        last_move: details.last_move.map(|last| Move {
            age_ms: last.age.as_millis() as u64,
            from: last.from,
            to: last.to,
        }),
        occupancy_bytes: details.occupancy_bytes,
        bandwidth_mbps: details.bandwidth_mbps,
        allotment: allotments.first().copied(),
        allotments,
        role: if listed.is_borrower {
            Role::Borrower
        } else {
            Role::Lender
        },
        yields: listed.yields,
        cpu_ms: details.cpu_time.as_millis() as u64,
        wait_ms: details.wait_time.as_millis() as u64,
        borrowed_ms: details.borrowed_time.as_millis() as u64,
        taken_back_ms: details.taken_back_time.as_millis() as u64,
        recent_moves: Default::default(),
    }
}

fn groups() -> io::Result<Vec<Group>> {
    let mut groups = Vec::new();
    for id in sysfs::list("groups")?
        .iter()
        .filter_map(|name| name.parse().ok())
    {
        match group(id) {
            Ok(group) => groups.push(group),
            // Hotplug or a write to `group_by` has just removed it.
            Err(_) if !Path::new(sysfs::ROOT).join(format!("groups/{id}")).exists() => {}
            Err(error) => return Err(error),
        }
    }
    groups.sort_by_key(|group| group.id);
    Ok(groups)
}

fn group(id: u32) -> io::Result<Group> {
    let file = |name| format!("groups/{id}/{name}");
    // A group that spans several of these has no number for it.
    let number = |name| sysfs::read::<String>(&file(name)).map(|text| text.parse().ok());
    Ok(Group {
        id,
        cpus: sysfs::read(&file("cpus"))?,
        core_type: sysfs::read(&file("core_type"))?,
        node: number("node")?,
        socket: number("socket")?,
        cache: number("cache")?,
    })
}

fn cache(cache: corral::Cache) -> Cache {
    Cache {
        id: cache.id,
        cpus: cache.cpus,
        ways: cache.ways,
        way_bytes: cache.way_bytes,
    }
}

fn to_thousandths(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
