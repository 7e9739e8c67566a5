// SPDX-License-Identifier: GPL-2.0

//! Corral's loop on big and small cores. Of a program's CPU, only the type of core matters.

use super::{progress::Progress, Setup};
use crate::{
    instance::{application_id, single_threaded, thread_id, PolicyInstance, START_NS},
    traces::Trace,
    Choice,
};
use anyhow::{Error, Result};
use corral_policy::{
    topology::{self, GroupBy, Location},
    CoreType::{Big, Small},
    Cpu, CpuSet, EventKind, Group, List, View,
};
use std::ops::Range;

pub(super) struct Simulation<'a> {
    pub(super) policies: Vec<PolicyInstance<'a>>,
    pub(super) programs: Vec<Progress<'a>>,
    pub(super) elapsed_ns: u64,
    /// The numbers of the big CPUs, which come first, and those of the small ones.
    numbers: [Range<u32>; 2],
    /// The same CPUs as sets.
    cpus: [CpuSet; 2],
    groups: List<Group>,
    names: &'a [String],
}

impl<'a> Simulation<'a> {
    /// Puts the programs on the CPUs round robin, and starts the policies.
    pub(super) fn start(
        setup: Setup,
        traces: &[&'a Trace],
        names: &'a [String],
        choice: &'a Choice,
    ) -> Result<Self> {
        let cores = setup.big + setup.small;
        let type_of = |number| if number < setup.big { Big } else { Small };
        let location = |cpu: Cpu| Location {
            core_type: Some(type_of(cpu.number())),
            ..Location::default()
        };
        let locations =
            (0..cores).filter_map(|number| Cpu::new(number).map(|cpu| (cpu, location(cpu))));
        let programs = traces.iter().zip((0..cores).cycle());
        let programs = programs.map(|(trace, cpu)| Progress::new(trace, type_of(cpu), setup));
        let numbers = [0..setup.big, setup.big..cores];
        let set = |numbers: Range<u32>| numbers.filter_map(Cpu::new).collect();
        let mut this = Self {
            policies: Vec::new(),
            programs: programs.collect(),
            elapsed_ns: 0,
            names,
            cpus: numbers.clone().map(set),
            numbers,
            groups: topology::group(locations, GroupBy::CoreType).map_err(Error::msg)?,
        };
        for plugin in &choice.0 {
            let view = this.observe().map_err(Error::msg)?;
            this.policies.push(PolicyInstance::start(plugin, &view, 0)?);
        }
        Ok(this)
    }

    /// Lets each policy that is due decide, and then the programs run for `ns`, until the next
    /// decision, or until each has run often enough. Returns whether each has.
    pub(super) fn step(&mut self, ns: u64) -> Result<bool> {
        let now_ns = START_NS + self.elapsed_ns;
        for index in 0..self.policies.len() {
            if self.policies[index].is_due(now_ns) {
                let view = self.observe().map_err(Error::msg)?;
                self.policies[index].decide(view)?;
                self.enforce(now_ns);
            }
        }

        let before = (self.programs.clone(), self.elapsed_ns);
        let decisions = self.policies.iter().map(PolicyInstance::next_decision_ns);
        self.run_until(decisions.fold(now_ns + ns, u64::min) - START_NS);
        let later = |last: u64, program: &Progress| Some(last.max(program.done_ns?));
        let Some(end_ns) = self.programs.iter().try_fold(0, later) else {
            return Ok(false);
        };
        // Only now is it known where in the step the workload ends.
        (self.programs, self.elapsed_ns) = before;
        self.run_until(end_ns);
        Ok(true)
    }

    fn run_until(&mut self, end_ns: u64) {
        let shares = [Big, Small].map(|core_type| {
            let types = self.programs.iter().map(|program| program.core_type);
            let sharers = types.filter(|&other| other == core_type).count();
            (self.numbers[core_type as usize].len() as f64 / sharers as f64).min(1.0)
        });
        for program in &mut self.programs {
            program.run(self.elapsed_ns, end_ns, shares[program.core_type as usize]);
        }
        self.elapsed_ns = end_ns;
    }

    /// The CPU that program number `index` is said to be on.
    fn cpu_of(&self, index: usize) -> Cpu {
        let numbers = &self.numbers[self.programs[index].core_type as usize];
        Cpu::new(numbers.start + (index % numbers.len()) as u32).unwrap_or_default()
    }

    fn observe(&self) -> corral_policy::Result<View> {
        let [big, small] = self.cpus;
        let mut view = View {
            now_ns: START_NS + self.elapsed_ns,
            cpus: big | small,
            big_cpus: big,
            groups: List::collect(self.groups.iter().copied())?,
            ..View::default()
        };
        for (index, program) in self.programs.iter().enumerate() {
            let (name, cpu) = (self.names.get(index), self.cpu_of(index));
            let mut app = single_threaded(&view, index, name, cpu, program.run_time_ns as u64)?;
            app.threads[0].speedup = program.estimate.map(Into::into);
            view.applications.push(app)?;
        }
        Ok(view)
    }

    /// Moves each program whose type of core the plans rule out.
    fn enforce(&mut self, now_ns: u64) {
        for index in 0..self.programs.len() {
            let (from, core_type) = (self.cpu_of(index), self.programs[index].core_type);
            let mut plans = self.policies.iter().map(|policy| &policy.plan);
            let allowed =
                plans.find_map(|plan| plan.placement(application_id(index), thread_id(index)));
            if allowed.is_some_and(|allowed| !allowed.overlaps(&self.cpus[core_type as usize])) {
                self.programs[index].migrate(if core_type == Big { Small } else { Big });
                let to = self.cpu_of(index);
                for policy in &mut self.policies {
                    policy.notify(index, index, EventKind::Migrate { from, to }, now_ns);
                }
            }
        }
    }
}
