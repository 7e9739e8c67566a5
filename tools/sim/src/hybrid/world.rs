// SPDX-License-Identifier: GPL-2.0

//! Corral's loop on big and small cores. Of a program's place, only the type of core matters.

use super::{replay::Replay, Setup};
use crate::{
    catalog::Choice,
    seat::{ids, lone_thread, Seat, START_NS},
    traces::Trace,
};
use anyhow::{anyhow, Result};
use corral_policy::{
    topology::{self, GroupBy, Location},
    CoreType, Cpu, CpuSet, EventKind, Group, List, View,
};

pub(super) struct World<'a> {
    pub(super) seats: Vec<Seat<'a>>,
    pub(super) replays: Vec<Replay<'a>>,
    pub(super) elapsed_ns: u64,
    /// The big CPUs, which are numbered first, and the small ones.
    cpus: [Vec<Cpu>; 2],
    groups: List<Group>,
    names: &'a [String],
}

impl<'a> World<'a> {
    /// Deals the programs out over the CPUs in order, and starts the policies.
    pub(super) fn start(
        setup: Setup,
        programs: &[&'a Trace],
        names: &'a [String],
        choice: &'a Choice,
    ) -> Result<Self> {
        let cores = setup.big + setup.small;
        let type_of = |number| match number < setup.big {
            true => CoreType::Big,
            false => CoreType::Small,
        };
        let location = |cpu: Cpu| Location {
            core_type: Some(type_of(cpu.number())),
            ..Location::default()
        };
        let cpus = (0..cores).filter_map(Cpu::new).map(|it| (it, location(it)));
        let replays = programs.iter().zip((0..cores).cycle());
        let replays = replays.map(|(trace, cpu)| Replay::new(trace, type_of(cpu), setup));
        let mut world = Self {
            seats: Vec::new(),
            replays: replays.collect(),
            elapsed_ns: 0,
            names,
            cpus: [0..setup.big, setup.big..cores].map(|it| it.filter_map(Cpu::new).collect()),
            groups: topology::group(cpus, GroupBy::CoreType).map_err(|error| anyhow!(error))?,
        };
        for plugin in &choice.0 {
            let view = world.observe().map_err(|error| anyhow!(error))?;
            world.seats.push(Seat::start(plugin, &view, 0)?);
        }
        Ok(world)
    }

    /// Lets each policy that is due decide, and then the programs run for `ns`, until the next
    /// decision, or until each has run often enough. Returns whether each has.
    pub(super) fn step(&mut self, ns: u64) -> Result<bool> {
        for index in 0..self.seats.len() {
            if self.seats[index].is_due(START_NS + self.elapsed_ns) {
                let view = self.observe().map_err(|error| anyhow!(error))?;
                self.seats[index].decide(view)?;
                self.enforce();
            }
        }

        let before = (self.replays.clone(), self.elapsed_ns);
        let decisions = self
            .seats
            .iter()
            .map(|seat| seat.next_decision_ns() - START_NS);
        self.run_until(decisions.fold(self.elapsed_ns + ns, u64::min));
        let later = |last: u64, replay: &Replay| Some(last.max(replay.done_ns?));
        let Some(end_ns) = self.replays.iter().try_fold(0, later) else {
            return Ok(false);
        };
        // Only now is it known where in the step the workload ends.
        (self.replays, self.elapsed_ns) = before;
        self.run_until(end_ns);
        Ok(true)
    }

    fn run_until(&mut self, end_ns: u64) {
        let shares = [CoreType::Big, CoreType::Small].map(|core_type| {
            let programs = self.replays.iter().filter(|it| it.core_type == core_type);
            (self.cpus[core_type as usize].len() as f64 / programs.count() as f64).min(1.0)
        });
        for replay in &mut self.replays {
            replay.run(self.elapsed_ns, end_ns, shares[replay.core_type as usize]);
        }
        self.elapsed_ns = end_ns;
    }

    /// The CPU that program number `index` is said to be on.
    fn cpu_of(&self, index: usize) -> Cpu {
        let cpus = &self.cpus[self.replays[index].core_type as usize];
        cpus[index % cpus.len()]
    }

    fn cpus_of(&self, core_type: CoreType) -> CpuSet {
        let mut groups = self.groups.iter();
        let group = groups.find(|it| it.location.core_type == Some(core_type));
        group.map_or(CpuSet::EMPTY, |it| it.cpus)
    }

    fn observe(&self) -> corral_policy::Result<View> {
        let (big, small) = (self.cpus_of(CoreType::Big), self.cpus_of(CoreType::Small));
        let mut view = View {
            now_ns: START_NS + self.elapsed_ns,
            cpus: big | small,
            big_cpus: big,
            groups: List::collect(self.groups.iter().copied())?,
            ..View::default()
        };
        for (index, replay) in self.replays.iter().enumerate() {
            let run_time_ns = replay.run_time_ns as u64;
            let mut app = lone_thread(
                &view,
                index,
                self.names.get(index),
                self.cpu_of(index),
                run_time_ns,
            )?;
            app.threads[0].speedup = replay.estimate.map(Into::into);
            view.applications.push(app)?;
        }
        Ok(view)
    }

    /// Moves each program whose type of core the plans rule out.
    fn enforce(&mut self) {
        let (big, small) = (self.cpus_of(CoreType::Big), self.cpus_of(CoreType::Small));
        for index in 0..self.replays.len() {
            let (here, other) = match self.replays[index].core_type {
                CoreType::Big => (&big, CoreType::Small),
                CoreType::Small => (&small, CoreType::Big),
            };
            let (app, thread) = ids(index);
            let allowed = (self.seats.iter()).find_map(|it| it.plan.placement(app, thread));
            if allowed.is_some_and(|allowed| !allowed.overlaps(here)) {
                let from = self.cpu_of(index);
                self.replays[index].migrate(other);
                let to = self.cpu_of(index);
                for seat in &mut self.seats {
                    seat.notify(
                        index,
                        EventKind::Migrate { from, to },
                        START_NS + self.elapsed_ns,
                    );
                }
            }
        }
    }
}
