// SPDX-License-Identifier: GPL-2.0

//! What a comparison does to the machine, and undoes.

use super::{checks::online_cpus, watchdog::Watchdog};
use crate::cgroup::Cgroup;
use crate::launch::{self, Placement, SHELL};
use crate::lock::Lock;
use crate::results::HostInfo;
use crate::workload::{Variant, Workload};
use anyhow::{bail, ensure, Context, Result};
use corral::{CpuSet, Device};
use corral_control::{rules::Rule, sysfs, PluginSpec, Transaction};
use procfs::{CpuInfo, Current};
use rustix::process::{getrlimit, setrlimit, Resource};
use std::collections::{BTreeMap, BTreeSet};
use std::process::{Command, Stdio};
use std::{thread, time::Duration};

const CGROUP: &str = "corral-compare";
/// Each child of these is an application. A rule for each child could exceed the kernel's limit.
const LENDERS: &str = "corral-compare/lenders";
const BORROWERS: &str = "corral-compare/borrowers";

/// Corral with no active plugin, and a cgroup for each member of a mix, the service and its load.
///
/// The fields are dropped in this order.
pub(super) struct Machine {
    _watchdog: Watchdog,
    pub(super) cgroups: Vec<Cgroup>,
    pub(super) service_cgroup: Cgroup,
    pub(super) load_cgroup: Cgroup,
    _parents: [Cgroup; 3],
    transaction: Transaction,
    _lock: Lock,
}

impl Machine {
    pub(super) fn take_over(workload: &Workload) -> Result<Self> {
        let lock = Lock::for_measurement("compare")?;
        let members = workload.members();
        allow_open_files(members.len())?;
        // With the lock held, these can only be from a comparison that was killed.
        Cgroup::remove_leftover(CGROUP)?;
        for rule in rules() {
            // This fails only if the rule is not there.
            let _ = sysfs::write("detach", rule.subject);
        }

        let mut transaction = Transaction::default();
        transaction.load_core()?;
        transaction.activate(&[])?;
        let parent = Cgroup::new(CGROUP)?;
        let (lenders, borrowers) = (Cgroup::new(LENDERS)?, Cgroup::new(BORROWERS)?);
        let cgroups = members.iter().enumerate().map(|(index, member)| {
            let borrows = workload.programs[member.program].borrow;
            let parent = if borrows { BORROWERS } else { LENDERS };
            Cgroup::new(&format!("{parent}/{index}"))
        });
        let machine = Self {
            _watchdog: Watchdog::start(&parent)?,
            cgroups: cgroups.collect::<Result<_>>()?,
            service_cgroup: Cgroup::new(&format!("{LENDERS}/service"))?,
            load_cgroup: Cgroup::new(&format!("{LENDERS}/load"))?,
            _parents: [lenders, borrowers, parent],
            transaction,
            _lock: lock,
        };
        machine.check_rule()?;
        Ok(machine)
    }

    /// A pid rule or an exclusion beats ours, and the plugins would not see the programs.
    fn check_rule(&self) -> Result<()> {
        let (mut transaction, cgroup) = (Transaction::default(), &self.cgroups[0]);
        add_rules(&mut transaction)?;
        let mut shell = Command::new(SHELL);
        shell.args(["-c", "read line"]).stdin(Stdio::piped());
        let waiter = launch::start(SHELL, shell, cgroup, Placement::default())?;
        for _ in 0..500 {
            let applications = device()?.applications()?;
            if applications.iter().any(|app| app.name == *cgroup.path()) {
                return waiter.kill();
            }
            thread::sleep(Duration::from_millis(20));
        }
        waiter.kill()?;
        bail!(
            "a pid rule or an exclusion would keep the programs from the plugins; \
             detach it (see {}/rules)",
            sysfs::ROOT
        )
    }

    /// A note, if the plugins will have more to manage than the mix.
    pub(super) fn other_apps_note(&self) -> Result<Option<String>> {
        let applications = device()?.applications()?;
        let own = self.cgroups[0].path();
        let others = applications.iter().filter(|app| app.name != *own).count();
        let note = format!("the plugins also manage what was attached before: {others} more");
        Ok((others > 0).then_some(note))
    }

    /// Loads the plugins of `variant` and starts them once. Returns all their parameters.
    pub(super) fn dry_run(&mut self, variant: &Variant) -> Result<BTreeMap<String, String>> {
        for plugin in &variant.plugins {
            self.transaction.load(plugin.name())?;
        }
        let activation = activate(variant)?;
        let mut values = BTreeMap::new();
        for plugin in variant.plugins.iter().map(PluginSpec::name) {
            for parameter in sysfs::parameters(plugin)? {
                let value = sysfs::read(&format!("plugins/{plugin}/{parameter}"))?;
                values.insert(format!("{plugin}.{parameter}"), value);
            }
        }
        activation.roll_back().map(|()| values)
    }

    pub(super) fn host_info(&self) -> Result<HostInfo> {
        let cpus = device()?.own_affinity(0)?.intersection(&online_cpus()?);
        let big_cpus: CpuSet = sysfs::read("big_cpus")?;
        let state = |feature: &String| sysfs::read::<String>(&format!("features/{feature}"));
        let states = Vec::from_iter(sysfs::list("features")?.iter().flat_map(state));
        let (system, cpu_info) = (rustix::system::uname(), CpuInfo::current().ok());
        Ok(HostInfo {
            name: system.nodename().to_string_lossy().into(),
            cpu_model: cpu_info.and_then(|info| info.model_name(0).map(String::from)),
            kernel: system.release().to_string_lossy().into(),
            cpus,
            small_cpus: cpus.iter().filter(|&cpu| !big_cpus.contains(cpu)).collect(),
            is_modelled: states.iter().any(|state| state == "modelled"),
        })
    }

    pub(super) fn restore(self) -> Result<()> {
        drop((self._watchdog, self.cgroups));
        drop((self.service_cgroup, self.load_cgroup, self._parents));
        self.transaction.roll_back()
    }
}

/// Hands the programs to the plugins of `variant`, until the transaction is rolled back. The
/// plugins start afresh, and know nothing of earlier mixes.
pub(super) fn activate(variant: &Variant) -> Result<Transaction> {
    let mut transaction = Transaction::default();
    transaction.switch(&variant.plugins)?;
    if !variant.plugins.is_empty() {
        add_rules(&mut transaction)?;
    }
    Ok(transaction)
}

/// A time taken after a plugin was ejected or switched would not be this variant's.
pub(super) fn ensure_active(variant: &Variant) -> Result<()> {
    let names = variant.plugins.iter().map(|plugin| plugin.name().into());
    ensure!(
        BTreeSet::from_iter(sysfs::plugins()?) == names.collect(),
        "the plugins changed meanwhile: plugin is now {}, and last_exit {:?}",
        sysfs::read::<String>("plugin")?,
        sysfs::read::<String>("last_exit")?
    );
    Ok(())
}

fn rules() -> [Rule; 2] {
    let rule = |kind, parent| Rule::new(kind, format!("/{parent}/*"));
    [rule("attach", LENDERS), rule("borrow", BORROWERS)]
}

fn add_rules(changes: &mut Transaction) -> Result<()> {
    rules().iter().try_for_each(|rule| changes.add_rule(rule))
}

fn device() -> Result<Device> {
    sysfs::open_device()?.context("Corral was unloaded meanwhile")
}

/// Each member takes a few files while it starts, and all start at once.
fn allow_open_files(members: usize) -> Result<()> {
    let (mut limit, needed) = (getrlimit(Resource::Nofile), 64 + 8 * members as u64);
    if limit.current.is_some_and(|current| current < needed) {
        limit.current = Some(needed);
        limit.maximum = limit.maximum.map(|maximum| maximum.max(needed));
        let raised = setrlimit(Resource::Nofile, limit);
        raised.with_context(|| format!("cannot have {needed} open files; raise `ulimit -n`"))?;
    }
    Ok(())
}
