// SPDX-License-Identifier: GPL-2.0

//! Corral's loop on shared caches, in simulated time: observe, decide, enforce.

use super::{
    balancer::balance,
    counters::ThreadCounters,
    machine::{Assignment, Behaviour, Machine},
    noise::Noise,
    Mode, Outcome, Program, Setup,
};
use crate::{
    catalog::{Choice, Plugin},
    instance::{application_id, single_threaded, thread_id, with_attr, PolicyInstance, TICK_NS},
    START_NS,
};
use anyhow::{Error, Result};
use corral_policy::{
    find, Allotment, Application, CacheId, Cpu, CpuSet, EventKind, List, Priority, Profile,
    SchedAttr, ThreadLimits, View, WayMask,
};
use corral_stats::metrics::Metrics;
use std::iter::zip;

/// The time between offline decisions: the longest period, so no policy waits for the clock.
const ROUND_NS: u64 = 60_000_000_000;
/// A plan has settled once it has lasted this many rounds.
const QUIET_ROUNDS: u32 = 8;
const MAX_ROUNDS: u32 = 200;

/// Programs on a machine, and the policies that manage them.
pub(super) struct Simulation<'a> {
    policies: Vec<PolicyInstance<'a>>,
    /// By policy, and then by program.
    counters: Vec<Vec<ThreadCounters>>,
    pub(super) assigned: Vec<Assignment>,
    behaviours: Vec<Behaviour>,
    /// How often a program has changed its group.
    migrations: u64,
    machine: Machine,
    programs: &'a [&'a Profile],
    names: &'a [String],
    tells_curves: bool,
    noise: Noise,
    now_ns: u64,
    run_times_ns: Vec<u64>,
}

impl<'a> Simulation<'a> {
    /// Puts the programs on the CPUs in order, and starts the policies.
    pub(super) fn start(
        machine: Machine,
        setup: &Setup,
        programs: &'a [&'a Profile],
        names: &'a [String],
        choice: &'a Choice,
    ) -> Result<Self> {
        let cpus = (0..programs.len() as u32).filter_map(Cpu::new);
        let assigned = Vec::from_iter(cpus.map(|cpu| Assignment {
            cpu,
            allotment: machine.whole_cache(),
            weight: Priority::default().load_weight(),
        }));
        let mut this = Self {
            policies: Vec::new(),
            counters: Vec::new(),
            behaviours: machine.predict(programs, &assigned),
            assigned,
            migrations: 0,
            machine,
            programs,
            names,
            tells_curves: setup.mode == Mode::Offline,
            noise: Noise::new(setup.noise_percent, setup.seed),
            now_ns: START_NS,
            run_times_ns: vec![0; programs.len()],
        };
        for plugin in &choice.0 {
            let view = this.observe(plugin).map_err(Error::msg)?;
            let policy = PolicyInstance::start(plugin, &view, setup.seed)?;
            this.policies.push(policy);
            let (events, window) = (plugin.counting.big, plugin.counting.window);
            let new = |index| ThreadCounters::new(thread_id(index), events, window);
            this.counters.push((0..programs.len()).map(new).collect());
        }
        Ok(this)
    }

    /// Runs until the plans stop changing, and returns whether they did.
    pub(super) fn settle(&mut self) -> Result<bool> {
        let state = |this: &Self| {
            let windows = this.counters.iter().flatten().map(|own| own.window);
            (this.assigned.clone(), Vec::from_iter(windows))
        };
        let mut quiet_rounds = 0;
        for _ in 0..MAX_ROUNDS {
            let before = state(self);
            self.tick(ROUND_NS)?;
            let has_failed = self.policies.iter().any(|policy| policy.failures > 0);
            let is_quiet = state(self) == before && !has_failed;
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
            if quiet_rounds == QUIET_ROUNDS {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns each program's slowdown over the whole run.
    pub(super) fn run(&mut self, seconds: u32) -> Result<Vec<f64>> {
        let ticks = u64::from(seconds) * 1_000_000_000 / TICK_NS;
        let mut progress = vec![0.0; self.assigned.len()];
        for _ in 0..ticks {
            self.tick(TICK_NS)?;
            for (progress, behaviour) in zip(&mut progress, &self.behaviours) {
                *progress += behaviour.slowdown.recip();
            }
        }
        Ok(progress.iter().map(|done| ticks as f64 / done).collect())
    }

    pub(super) fn finish(self, slowdowns: &[f64], settled: Option<bool>) -> Outcome {
        let programs = zip(self.assigned, slowdowns).map(|(assignment, &slowdown)| Program {
            group: self.machine.group_of(assignment.cpu),
            allotment: assignment.allotment,
            slowdown,
        });
        Outcome {
            programs: programs.collect(),
            metrics: Metrics::of(slowdowns),
            migrations: self.migrations,
            settled,
            records: PolicyInstance::finish_all(self.policies),
        }
    }

    /// Lets each policy that is due decide, and then the programs run for `ns`.
    fn tick(&mut self, ns: u64) -> Result<()> {
        for index in 0..self.policies.len() {
            if self.policies[index].is_due(self.now_ns) {
                self.decide(index)?;
                self.enforce();
            }
        }

        self.now_ns += ns;
        for (index, behaviour) in self.behaviours.iter().enumerate() {
            self.run_times_ns[index] += (ns as f64 * behaviour.cpu_share) as u64;
            let cpu = self.assigned[index].cpu;
            for (policy, counters) in zip(&mut self.policies, &mut self.counters) {
                policy.notify(index, index, EventKind::Tick { cpu }, self.now_ns);
                if counters[index].tick(ns, behaviour, &mut self.noise) {
                    policy.notify(index, index, EventKind::Sample, self.now_ns);
                    policy.is_urgent |= counters[index].window.urgent;
                }
            }
        }
        Ok(())
    }

    /// Gives policy number `index` a view with its samples, and sets the windows that it plans.
    fn decide(&mut self, index: usize) -> Result<()> {
        let plugin = self.policies[index].plugin;
        let mut view = self.observe(plugin).map_err(Error::msg)?;
        let (policy, counters) = (&mut self.policies[index], &mut self.counters[index]);
        for (app, counters) in view.applications.iter_mut().zip(&mut *counters) {
            app.samples = List::collect(counters.finished.drain(..)).map_err(Error::msg)?;
        }
        policy.decide(view)?;
        for (program, counters) in counters.iter_mut().enumerate() {
            let window = policy.plan.window(application_id(program));
            counters.set_window(window.unwrap_or(plugin.counting.window));
        }
        Ok(())
    }

    fn observe(&mut self, plugin: &Plugin) -> corral_policy::Result<View> {
        let tells_curves = self.tells_curves || plugin.is_oracle;
        let mut view = self.machine.view()?;
        view.now_ns = self.now_ns;
        for (index, behaviour) in self.behaviours.iter().enumerate() {
            let (cpu, run_time_ns) = (self.assigned[index].cpu, self.run_times_ns[index]);
            let occupancy_bytes = behaviour.occupied_ways * Machine::WAY_BYTES as f64;
            let profile = tells_curves.then(|| self.programs[index].try_clone());
            let app = Application {
                occupancy_bytes: Some(self.noise.blur(occupancy_bytes) as u64),
                bandwidth_mbps: Some(self.noise.blur(behaviour.bandwidth_mbps).round() as u32),
                profile: profile.transpose()?,
                ..single_threaded(&view, index, self.names.get(index), cpu, run_time_ns)?
            };
            view.applications.push(app)?;
        }
        Ok(view)
    }

    fn enforce(&mut self) {
        let planned = self.planned_assignments();
        if planned == self.assigned {
            return;
        }
        let moves = zip(&self.assigned, &planned).map(|(old, new)| (old.cpu, new.cpu));
        for (index, (from, to)) in moves.enumerate().filter(|(_, (from, to))| from != to) {
            self.migrations += u64::from(self.machine.group_of(from) != self.machine.group_of(to));
            for policy in &mut self.policies {
                policy.notify(index, index, EventKind::Migrate { from, to }, self.now_ns);
            }
        }
        self.behaviours = self.machine.predict(self.programs, &planned);
        self.assigned = planned;
    }

    fn planned_assignments(&self) -> Vec<Assignment> {
        let plans = || self.policies.iter().map(|policy| &policy.plan);
        let ids = (0..self.assigned.len()).map(|index| (application_id(index), thread_id(index)));

        let cpu_count = self.machine.groups * self.machine.cores;
        let anywhere: CpuSet = (0..cpu_count).filter_map(Cpu::new).collect();
        let allowed = |(app, thread)| plans().find_map(|plan| plan.placement(app, thread));
        let allowed = Vec::from_iter(ids.clone().map(|ids| *allowed(ids).unwrap_or(&anywhere)));
        let current = Vec::from_iter(self.assigned.iter().map(|assignment| assignment.cpu));

        let planned = zip(ids, balance(&current, &allowed)).map(|((app, thread), cpu)| {
            let cache = CacheId(self.machine.group_of(cpu));
            let allotment = plans().find_map(|plan| plan.allotment(app, cache));
            let allotment = allotment.unwrap_or(self.machine.whole_cache());
            // The owner of memory is the last policy, and its limits count.
            let mut last_first = plans().rev();
            let limits = last_first.find_map(|plan| find(plan.thread_limits(), thread));
            let mut attrs = plans().map(|plan| plan.priority(app, thread));
            let attr = attrs.find(|attr| *attr != SchedAttr::NONE);
            Assignment {
                cpu,
                allotment: limits.map_or(allotment, |limits| narrowed(allotment, limits)),
                weight: with_attr(Priority::default(), attr.unwrap_or_default()).load_weight(),
            }
        });
        planned.collect()
    }
}

/// What a thread with `limits` has, if its application has `allotment`.
fn narrowed(allotment: Allotment, limits: &ThreadLimits) -> Allotment {
    let ways = limits.ways.unwrap_or(allotment.ways);
    Allotment {
        ways: ways.lowest(limits.max_ways.unwrap_or(WayMask::LIMIT)),
        cap_mbps: allotment.cap_mbps.into_iter().chain(limits.cap_mbps).min(),
    }
}
