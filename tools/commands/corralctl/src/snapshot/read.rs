// SPDX-License-Identifier: GPL-2.0

//! Takes a snapshot of this machine. Looking attaches nothing and maps no page.

use super::{Allotment, Application, Cache, Group, Move, Name, Role, Rule, Snapshot, VERSION};
use crate::{
    failure::{Failure, LOAD_A_PLUGIN},
    subject, sysfs,
};
use corral::{CpuSet, Details, Device, Origin};
use corral_control::rules;
use rustix::io::Errno;
use std::{
    collections::BTreeMap,
    io,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::Path,
    thread,
    time::Duration,
};

/// While the module comes or goes, its files are incomplete for a moment.
const RETRIES: u32 = 5;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How much to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Everything,
    /// Leaves out `features/thread_director`, which may interrupt a CPU in each package.
    Quiet,
}

fn not_loaded() -> Failure {
    Failure::new(
        1,
        format!("Corral is not loaded; to load it: {LOAD_A_PLUGIN}"),
    )
}

impl Snapshot {
    /// `None` if the module is not loaded.
    pub(crate) fn read(extent: Extent) -> io::Result<Option<Self>> {
        let mut retries = 0..RETRIES;
        while sysfs::is_present() {
            match Self::read_once(extent) {
                Err(_) if retries.next().is_some() => thread::sleep(RETRY_PAUSE),
                outcome => return outcome.map(Some),
            }
        }
        Ok(None)
    }

    /// For a command that has nothing to say without the module.
    pub(crate) fn require(extent: Extent) -> Result<Self, Failure> {
        let snapshot = Self::read(extent).map_err(|error| Failure::new(1, error))?;
        snapshot.ok_or_else(not_loaded)
    }

    fn read_once(extent: Extent) -> io::Result<Self> {
        let mut features = sysfs::list("features")?;
        features.retain(|name| extent == Extent::Everything || name != "thread_director");
        let mut snapshot = Self {
            version: VERSION,
            plugins: sysfs::plugins()?,
            state: sysfs::read("state")?,
            last_exit: sysfs::read("last_exit")?,
            scope: sysfs::read("scope")?,
            cpus: sysfs::read("cpus")?,
            big_cpus: cpus_or_none("big_cpus")?,
            slow_cpus: cpus_or_none("slow_cpus")?,
            managed: sysfs::read("managed")?,
            features: values("features", features)?,
            events: values("events", sysfs::list("events")?)?,
            statistics: statistics()?,
            groups: sysfs::groups()?.into_iter().map(Group::from).collect(),
            rules: readable_rules()?,
            ..Self::default()
        };
        // An open device keeps the module loaded, so it is opened briefly, and only if need be.
        if snapshot.managed > 0 || !snapshot.plugins.is_empty() {
            let device = sysfs::open_device()?.ok_or(io::ErrorKind::NotFound)?;
            let caches = unless_too_old(device.caches())?.unwrap_or_default();
            snapshot.caches = caches.into_iter().map(Cache::from).collect();
            snapshot.applications = applications(&device)?;
        }
        Ok(snapshot)
    }
}

fn readable_rules() -> io::Result<Option<Vec<Rule>>> {
    let describe = |rule: rules::Rule| Rule {
        kind: rule.kind.into(),
        absent: subject::is_absent_cgroup(&rule.subject),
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

fn values<T>(folder: &str, names: Vec<String>) -> io::Result<BTreeMap<String, T>>
where
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    let read = |name| sysfs::read(&format!("{folder}/{name}")).map(|value| (name, value));
    names.into_iter().map(read).collect()
}

fn statistics() -> io::Result<BTreeMap<String, BTreeMap<String, u64>>> {
    let numbers = |plugin: String| {
        let folder = format!("plugins/{plugin}/stats");
        let mut names = sysfs::list(&folder).ok()?;
        // The texts are for root alone, as they may name processes.
        names.retain(|name| is_public(&Path::new(sysfs::ROOT).join(&folder).join(name)));
        Some((plugin, values(&folder, names).ok()?))
    };
    // A plugin whose files cannot be read is being loaded or unloaded.
    Ok((sysfs::list("plugins")?.into_iter().filter_map(numbers)).collect())
}

fn is_public(path: &Path) -> bool {
    (path.metadata()).is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
}

/// After an upgrade of the tools, the old module runs until it is reloaded.
fn unless_too_old<T>(answer: io::Result<T>) -> io::Result<Option<T>> {
    match answer {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTTY) => Ok(None),
        answer => answer.map(Some),
    }
}

fn applications(device: &Device) -> io::Result<Vec<Application>> {
    let mut found = Vec::new();
    for listed in device.applications()? {
        let details = match unless_too_old(device.details(listed.id)) {
            // It has ended since it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            details => details?.unwrap_or_else(|| Details {
                allotments: listed.allotment.into_iter().collect(),
                ..Details::default()
            }),
        };
        found.push(Application::new(listed, details));
    }
    Ok(found)
}

impl Application {
    fn new(listed: corral::Application, details: Details) -> Self {
        let allotments = Vec::from_iter(details.allotments.iter().map(|it| Allotment {
            cache: it.cache,
            mask: it.mask,
            cap_mbps: it.cap_mbps,
        }));
        let origin = match listed.origin {
            Origin::Pid => "pid",
            Origin::Cgroup => "cgroup",
            Origin::Scope => "scope",
            Origin::Unknown => "unknown",
        };
        Self {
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
            last_move: details.last_move.map(|it| Move {
                age_ms: it.age.as_millis() as u64,
                from: it.from,
                to: it.to,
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
        }
    }
}

impl From<sysfs::Group> for Group {
    fn from(group: sysfs::Group) -> Self {
        Self {
            id: group.id,
            cpus: group.cpus,
            core_type: group.core_type,
            node: group.node,
            socket: group.socket,
            cache: group.cache,
        }
    }
}

impl From<corral::Cache> for Cache {
    fn from(cache: corral::Cache) -> Self {
        Self {
            id: cache.id,
            cpus: cache.cpus,
            ways: cache.ways,
            way_bytes: cache.way_bytes,
        }
    }
}

fn to_thousandths(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
