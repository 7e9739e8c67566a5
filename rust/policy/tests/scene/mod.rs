// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Builds views for the elastic policy, in the Cargo tests and under KUnit alike.

#![allow(dead_code)]

use crate::policy::{
    elastic::{Elastic, Parameters},
    Activity, Application, ApplicationId, Budget, Cpu, CpuSet, Deadline, Grant, Group, GroupId,
    List, Plan, Policy, Priority, ProcessHints, Siblings, Thread, ThreadId, UnmanagedLoad, View,
};

pub(crate) const MS: u64 = 1_000_000;
const WINDOW_NS: u64 = 100 * MS;

pub(crate) fn cpus(list: &str) -> CpuSet {
    CpuSet::parse(list).unwrap()
}

/// Makes a core of each two CPUs whose numbers differ in just the bit `distance`.
pub(crate) fn pair_cpus(view: &mut View, distance: u32) {
    let core_of = |cpu: Cpu| {
        let numbers = [cpu.number(), cpu.number() ^ distance];
        numbers.into_iter().filter_map(Cpu::new).collect()
    };
    view.siblings = Siblings::new(&view.cpus, core_of).unwrap();
    view.sibling_cpus = view.siblings.later(&view.cpus);
}

pub(crate) struct Scene {
    pub(crate) view: View,
    pub(crate) parameters: Parameters,
    pub(crate) policy: Elastic,
    plan: Plan,
    last_id: u64,
}

impl Scene {
    pub(crate) fn new(groups: impl IntoIterator<Item = CpuSet>) -> Self {
        let groups = core::iter::zip(0.., groups).map(|(id, cpus)| Group {
            id: GroupId(id),
            cpus,
            ..Group::default()
        });
        let groups = List::collect(groups).unwrap();
        let view = View {
            window_ns: WINDOW_NS,
            window_ends: true,
            cpus: groups.iter().fold(CpuSet::EMPTY, |all, it| all | it.cpus),
            groups,
            ..View::default()
        };
        Self {
            view,
            parameters: Parameters::default(),
            policy: Elastic::default(),
            plan: Plan::default(),
            last_id: 0,
        }
    }

    /// Adds an application with one thread for each of `allowed`, all asleep.
    pub(crate) fn add(&mut self, allowed: impl IntoIterator<Item = CpuSet>) -> ApplicationId {
        self.last_id += 1;
        let mut app = Application {
            id: ApplicationId(self.last_id),
            ..Application::default()
        };
        for (index, allowed) in allowed.into_iter().enumerate() {
            let allowed = allowed & self.view.cpus;
            self.last_id += 1;
            let place = index % allowed.count().max(1) as usize;
            let thread = Thread {
                id: ThreadId(self.last_id),
                cpu: allowed.iter().nth(place).unwrap_or(Cpu::default()),
                allowed,
                movable: true,
                ..Thread::default()
            };
            app.allowed |= allowed;
            app.threads.push(thread).unwrap();
        }
        let id = app.id;
        self.view.applications.push(app).unwrap();
        id
    }

    /// Adds a rigid application whose threads were all runnable for the whole window.
    pub(crate) fn rigid(&mut self, threads: usize) -> ApplicationId {
        let id = self.add(core::iter::repeat_n(CpuSet::ALL, threads));
        self.keep_busy(id, threads);
        id
    }

    pub(crate) fn malleable(&mut self, allowed: CpuSet, max_threads: Option<u32>) -> ApplicationId {
        let id = self.add([allowed]);
        self.make_malleable(id, max_threads);
        id
    }

    pub(crate) fn make_malleable(&mut self, id: ApplicationId, max_threads: Option<u32>) {
        let hints = ProcessHints {
            malleable: true,
            max_threads,
            ..ProcessHints::default()
        };
        self.app(id).hints.push(hints).unwrap();
    }

    /// Adds a malleable application with a busy thread for each of the `allowed` CPUs.
    pub(crate) fn team(&mut self, allowed: CpuSet) -> ApplicationId {
        let threads = (allowed & self.view.cpus).count() as usize;
        let id = self.add(core::iter::repeat_n(allowed, threads));
        self.keep_busy(id, threads);
        self.make_malleable(id, None);
        id
    }

    /// Has tasks that are not managed be runnable on `cpu` for `percent` of each window.
    pub(crate) fn load(&mut self, cpu: u32, percent: u64, priority: Priority) {
        let (cpu, runnable_ns) = (Cpu::new(cpu).unwrap(), WINDOW_NS * percent / 100);
        let load = UnmanagedLoad {
            cpu,
            runnable_ns,
            priority: Some(priority),
        };
        self.view.unmanaged.push(load).unwrap();
        let ran = (cpu, runnable_ns.min(WINDOW_NS));
        self.view.unmanaged_ns.push(ran).unwrap();
    }

    /// Has a malleable application state an efficiency of `above / below` on `threads`.
    pub(crate) fn report(&mut self, id: ApplicationId, above: u32, below: u32, threads: u32) {
        let hints = &mut self.app(id).hints[0];
        hints.efficiency = Some(65_536 * above / below);
        hints.efficiency_threads = Some(threads);
    }

    /// Has a malleable application state a new demand. The times are in ms.
    pub(crate) fn demand(&mut self, id: ApplicationId, [work, span, period, longest]: [u64; 4]) {
        let hints = &mut self.app(id).hints[0];
        hints.demand_serial = (hints.demand_serial | 1) + 1;
        hints.deadline = Some(Deadline {
            work_ns: work * MS,
            span_ns: span * MS,
            period_ns: period * MS,
            longest_period_ns: longest * MS,
            elasticity: 0,
        });
    }

    /// Its cores, and the period in ms that it is granted unless it is refused.
    pub(crate) fn standing(&self, id: ApplicationId) -> (u32, Option<u64>) {
        let answer = self.grant(id).answer.unwrap();
        (self.held(id).count(), answer.period_ns.map(|it| it / MS))
    }

    pub(crate) fn keep_busy(&mut self, id: ApplicationId, threads: usize) {
        self.record(id, threads, &[(threads, WINDOW_NS)]);
    }

    /// Sets how many threads are runnable now, and how long each count lasted in the window.
    pub(crate) fn record(&mut self, id: ApplicationId, runnable: usize, times: &[(usize, u64)]) {
        let app = self.app(id);
        for (index, thread) in app.threads.iter_mut().enumerate() {
            thread.runnable = index < runnable;
        }
        let time = |count| times.iter().find(|it| it.0 == count).map_or(0, |it| it.1);
        app.activity = Activity(List::collect((0..=app.threads.len()).map(time)).unwrap());
    }

    pub(crate) fn remove(&mut self, id: ApplicationId) {
        self.view.applications.retain(|app| app.id != id);
    }

    pub(crate) fn decide(&mut self) {
        self.plan = Plan::default();
        let (view, plan) = (&self.view, &mut self.plan);
        let decided = (self.policy).decide(view, &self.parameters, plan, &mut Budget::default());
        assert_eq!(decided, Ok(()));
        assert_eq!(plan.check(view, Elastic::OWNS), Ok(()));
    }

    /// Decides until the policy has seen enough of the load that is not managed.
    pub(crate) fn settle(&mut self) {
        (0..12).for_each(|_| self.decide());
    }

    pub(crate) fn grant(&self, id: ApplicationId) -> Grant {
        self.plan.grant(id).copied().unwrap_or_default()
    }

    pub(crate) fn held(&self, id: ApplicationId) -> CpuSet {
        self.grant(id).cpus
    }

    pub(crate) fn app(&mut self, id: ApplicationId) -> &mut Application {
        let mut applications = self.view.applications.iter_mut();
        applications.find(|app| app.id == id).unwrap()
    }
}
