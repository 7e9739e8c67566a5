// SPDX-License-Identifier: GPL-2.0

//! Corral's loop in simulated time: observe, decide, enforce.

use crate::{
    catalog::{Choice, Plugin},
    machine::{Behaviour, Machine, Place, WAY_BYTES},
    noise::Noise,
    scheduler,
    seat::{ids, lone_thread, with_attr, Seat, START_NS},
};
use anyhow::{anyhow, Result};
use corral_policy::{
    Allotment, Application, CacheId, CpuSet, EventKind, Priority, Profile, SchedAttr, ThreadId,
    ThreadLimits, View, WayMask,
};

/// Programs on a machine, and the policies that manage them.
pub(crate) struct World<'a> {
    pub(crate) seats: Vec<Seat<'a>>,
    pub(crate) places: Vec<Place>,
    pub(crate) behaviours: Vec<Behaviour>,
    /// How often a program has changed its group.
    pub(crate) migrations: u64,
    machine: Machine,
    programs: &'a [&'a Profile],
    names: &'a [String],
    tells_curves: bool,
    noise: Noise,
    now_ns: u64,
    run_times_ns: Vec<u64>,
}

impl<'a> World<'a> {
    /// Puts the programs on the CPUs in order, and starts the policies.
    pub(crate) fn start(
        machine: Machine,
        programs: &'a [&'a Profile],
        names: &'a [String],
        choice: &'a Choice,
        tells_curves: bool,
        noise: Noise,
        seed: u64,
    ) -> Result<Self> {
        let (allotment, weight) = (machine.whole_cache(), Priority::default().load_weight());
        let places = machine.cpus().map(|cpu| Place {
            cpu,
            allotment,
            weight,
        });
        let places: Vec<_> = places.take(programs.len()).collect();
        let mut world = Self {
            seats: Vec::new(),
            behaviours: machine.predict(programs, &places),
            places,
            migrations: 0,
            machine,
            programs,
            names,
            tells_curves,
            noise,
            now_ns: START_NS,
            run_times_ns: vec![0; programs.len()],
        };
        for plugin in &choice.0 {
            let view = world.observe(plugin).map_err(|error| anyhow!(error))?;
            world.seats.push(Seat::start(plugin, &view, seed)?);
        }
        Ok(world)
    }

    /// Lets each policy that is due decide, and then the programs run for `ns`.
    pub(crate) fn tick(&mut self, ns: u64) -> Result<()> {
        for index in 0..self.seats.len() {
            if self.seats[index].is_due(self.now_ns) {
                let view = self.observe(self.seats[index].plugin);
                self.seats[index].decide(view.map_err(|error| anyhow!(error))?)?;
                self.enforce();
            }
        }

        self.now_ns += ns;
        for (index, behaviour) in self.behaviours.iter().enumerate() {
            self.run_times_ns[index] += (ns as f64 * behaviour.cpu_share) as u64;
            let cpu = self.places[index].cpu;
            for seat in &mut self.seats {
                seat.notify(index, EventKind::Tick { cpu }, self.now_ns);
                if seat.meters[index].tick(ns, behaviour, &mut self.noise) {
                    seat.notify(index, EventKind::Sample, self.now_ns);
                }
            }
        }
        Ok(())
    }

    fn observe(&mut self, plugin: &Plugin) -> corral_policy::Result<View> {
        let tells_curves = self.tells_curves || plugin.is_oracle;
        let mut view = self.machine.view(tells_curves)?;
        view.now_ns = self.now_ns;
        for (index, behaviour) in self.behaviours.iter().enumerate() {
            let (cpu, run_time_ns) = (self.places[index].cpu, self.run_times_ns[index]);
            let occupancy = self.noise.blur(behaviour.occupied_ways * WAY_BYTES as f64);
            let profile = tells_curves.then(|| self.programs[index].try_clone());
            let app = Application {
                occupancy_bytes: Some(occupancy as u64),
                bandwidth_mbps: Some(self.noise.blur(behaviour.bandwidth_mbps).round() as u32),
                profile: profile.transpose()?,
                ..lone_thread(&view, index, self.names.get(index), cpu, run_time_ns)?
            };
            view.applications.push(app)?;
        }
        Ok(view)
    }

    fn enforce(&mut self) {
        let places = self.planned_places();
        if places == self.places {
            return;
        }
        for (index, (old, new)) in self.places.iter().zip(&places).enumerate() {
            let (from, to) = (old.cpu, new.cpu);
            self.migrations += u64::from(self.machine.group_of(from) != self.machine.group_of(to));
            for seat in self.seats.iter_mut().filter(|_| from != to) {
                seat.notify(index, EventKind::Migrate { from, to }, self.now_ns);
            }
        }
        self.behaviours = self.machine.predict(self.programs, &places);
        self.places = places;
    }

    fn planned_places(&self) -> Vec<Place> {
        let plans = || self.seats.iter().map(|seat| &seat.plan);
        let programs = || (0..self.places.len()).map(ids);

        let anywhere: CpuSet = self.machine.cpus().collect();
        let allowed = |(app, thread)| plans().find_map(|plan| plan.placement(app, thread));
        let allowed = programs().map(|ids| *allowed(ids).unwrap_or(&anywhere));
        let current: Vec<_> = self.places.iter().map(|place| place.cpu).collect();
        let cpus = scheduler::balance(&current, &allowed.collect::<Vec<_>>());

        let places = programs().zip(cpus).map(|((app, thread), cpu)| {
            let cache = CacheId(self.machine.group_of(cpu));
            let allotment = plans().find_map(|plan| plan.allotment(app, cache));
            let allotment = allotment.unwrap_or(self.machine.whole_cache());
            let limits = self.thread_limits(thread);
            let mut attrs = plans().map(|plan| plan.priority(app, thread));
            let attr = attrs.find(|attr| *attr != SchedAttr::NONE);
            Place {
                cpu,
                allotment: limits.map_or(allotment, |limits| narrowed(allotment, limits)),
                weight: with_attr(Priority::default(), attr.unwrap_or_default()).load_weight(),
            }
        });
        places.collect()
    }

    /// The owner of memory is the last policy, and its limits count.
    fn thread_limits(&self, thread: ThreadId) -> Option<&ThreadLimits> {
        let mut seats = self.seats.iter().rev();
        seats.find_map(|seat| corral_policy::find(seat.plan.thread_limits(), thread))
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
