// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a memory policy on synthetic programs, in the Cargo tests and under KUnit alike.

#![allow(dead_code)]

use crate::policy::{
    contention::{predict, Tenant},
    Allotment, Application, ApplicationId, Budget, Cache, CacheId, Cpu, CpuSet, Facilities, Fixed,
    Group, GroupId, List, Plan, Point, Policy, Profile, Thread, ThreadId, View, WayMask,
};

pub(crate) const MS: u64 = 1_000_000;
pub(crate) const WAYS: u32 = 11;

pub(crate) fn percent(percent: u32) -> Fixed {
    Fixed::ratio(percent.into(), 100)
}

/// A synthetic program at 2 GHz, which loses `loss` percent with one way and nothing from `knee`
/// ways on. Its misses per 1,000 cycles fall in the same line, from the first number to the second.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kind {
    pub(crate) loss: u32,
    pub(crate) knee: u32,
    pub(crate) misses: (u32, u32),
}

pub(crate) const LIGHT: Kind = Kind {
    loss: 1,
    knee: 2,
    misses: (1, 0),
};

pub(crate) const fn streaming(misses: u32) -> Kind {
    Kind {
        loss: 1,
        knee: WAYS,
        misses: (misses, misses),
    }
}

pub(crate) const fn sensitive(loss: u32, knee: u32) -> Kind {
    Kind {
        loss,
        knee,
        misses: (20, 1),
    }
}

impl Kind {
    pub(crate) fn profile(self, ways: u32) -> Profile {
        let points = (1..=ways).map(|ways| {
            let missing = self.knee.saturating_sub(ways);
            let missing = Fixed::ratio(missing.into(), (self.knee - 1).into());
            let (most, least) = (Fixed::whole(self.misses.0), Fixed::whole(self.misses.1));
            let misses = least + (most - least) * missing;
            Point {
                ipc: Fixed::ONE / (Fixed::ONE + percent(self.loss) * missing),
                misses_per_kilocycle: misses,
                bandwidth_mbps: misses * Fixed::whole(128),
            }
        });
        Profile::new(points).unwrap()
    }
}

pub(crate) fn cache(id: u32, cpus: CpuSet) -> Cache {
    Cache {
        id: CacheId(id),
        cpus,
        ways: WAYS,
        way_bytes: Some(1 << 20),
        classes: 15,
        ..Cache::default()
    }
}

pub(crate) struct Mix<P: Policy> {
    pub(crate) view: View,
    pub(crate) parameters: P::Parameters,
    pub(crate) policy: P,
    pub(crate) plan: Plan,
    last_id: u64,
}

impl<P: Policy> Mix<P> {
    /// A machine with that many `caches`, each of which is a group of that many `cpus`.
    pub(crate) fn new(caches: u32, cpus: u32) -> Self {
        let cpus = |id| (id * cpus..(id + 1) * cpus).filter_map(Cpu::new).collect();
        Self::on((0..caches).map(|id| cache(id, cpus(id))))
    }

    pub(crate) fn on(caches: impl IntoIterator<Item = Cache>) -> Self {
        let mut mix = Self {
            view: View::default(),
            parameters: Default::default(),
            policy: P::default(),
            plan: Plan::default(),
            last_id: 0,
        };
        mix.view.facilities = Facilities::COUNTERS.and(Facilities::CACHE_ALLOCATION);
        mix.set_caches(caches);
        mix
    }

    pub(crate) fn set_caches(&mut self, caches: impl IntoIterator<Item = Cache>) {
        let view = &mut self.view;
        view.caches = List::collect(caches).unwrap();
        let groups = core::iter::zip(0.., &view.caches).map(|(id, cache)| Group {
            id: GroupId(id),
            cpus: cache.cpus,
            ..Group::default()
        });
        view.groups = List::collect(groups).unwrap();
        view.cpus = view
            .groups
            .iter()
            .fold(CpuSet::EMPTY, |all, it| all | it.cpus);
    }

    /// Starts a program whose curves are given, on the next CPUs in order.
    pub(crate) fn start(&mut self, kind: Kind, threads: usize) -> ApplicationId {
        let id = ApplicationId(self.next_id());
        let mut app = Application {
            id,
            allowed: self.view.cpus,
            profile: Some(kind.profile(self.view.caches[0].ways)),
            ..Application::default()
        };
        let taken = self.view.threads().count();
        for index in taken..taken + threads {
            let place = index % app.allowed.count() as usize;
            let thread = Thread {
                id: ThreadId(self.next_id()),
                cpu: app.allowed.iter().nth(place).unwrap(),
                allowed: app.allowed,
                movable: true,
                runnable: true,
                ..Thread::default()
            };
            app.threads.push(thread).unwrap();
        }
        self.view.applications.push(app).unwrap();
        id
    }

    pub(crate) fn start_all<const N: usize>(&mut self, kinds: [Kind; N]) -> [ApplicationId; N] {
        kinds.map(|kind| self.start(kind, 1))
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn stop(&mut self, id: ApplicationId) {
        self.view.applications.retain(|app| app.id != id);
    }

    /// Pins each thread of an application to its CPU.
    pub(crate) fn pin(&mut self, id: ApplicationId) {
        let app = self.app_mut(id);
        for thread in app.threads.iter_mut() {
            thread.allowed = CpuSet::from_iter([thread.cpu]);
        }
        app.allowed = app.threads.iter().map(|it| it.cpu).collect();
    }

    /// Decides at the end of the next period.
    pub(crate) fn period(&mut self) {
        self.view.window_ns = u64::from(P::PERIOD_MS) * MS;
        self.view.now_ns += self.view.window_ns;
        self.view.window_ends = true;
        self.decide(&mut Budget::default());
    }

    /// Decides now, checks the plan and moves the threads.
    pub(crate) fn decide(&mut self, budget: &mut Budget) {
        self.plan = Plan::default();
        let decided = (self.policy).decide(&self.view, &self.parameters, &mut self.plan, budget);
        assert_eq!(decided, Ok(()));
        assert_eq!(self.plan.check(&self.view, P::OWNS), Ok(()));
        for app in self.view.applications.iter_mut() {
            app.samples.clear();
            for thread in app.threads.iter_mut() {
                let cpus = self.plan.placement(app.id, thread.id);
                if let Some(cpus) = cpus.filter(|it| !it.contains(thread.cpu)) {
                    thread.cpu = cpus.iter().next().unwrap();
                }
            }
        }
    }

    pub(crate) fn app(&self, id: ApplicationId) -> &Application {
        self.view
            .applications
            .iter()
            .find(|app| app.id == id)
            .unwrap()
    }

    pub(crate) fn app_mut(&mut self, id: ApplicationId) -> &mut Application {
        self.view
            .applications
            .iter_mut()
            .find(|app| app.id == id)
            .unwrap()
    }

    fn cache_of(&self, id: ApplicationId) -> &Cache {
        self.view.cache_of(self.app(id).threads[0].cpu).unwrap()
    }

    /// The id of the cache that its first thread is on.
    pub(crate) fn site(&self, id: ApplicationId) -> u32 {
        self.cache_of(id).id.0
    }

    /// Its ways of that cache.
    pub(crate) fn mask(&self, id: ApplicationId) -> WayMask {
        self.allotment(id, self.cache_of(id)).ways
    }

    pub(crate) fn allotment(&self, id: ApplicationId, cache: &Cache) -> Allotment {
        self.plan
            .allotment(id, cache.id)
            .unwrap_or(cache.all_ways().into())
    }

    /// Each application on `cache`, with its threads there.
    pub(crate) fn residents<'a>(
        &'a self,
        cache: &'a Cache,
    ) -> impl Iterator<Item = (&'a Application, u32)> {
        let here = |it: &&Thread| it.runnable && cache.cpus.contains(it.cpu);
        let counted = self.view.applications.iter();
        let counted = counted.map(move |app| (app, app.threads.iter().filter(here).count() as u32));
        counted.filter(|&(_, threads)| threads > 0)
    }

    /// The unfairness and the throughput that the model predicts under the plan.
    pub(crate) fn score(&self) -> (Fixed, Fixed) {
        let (mut least, mut worst, mut throughput) = (Fixed::MAX, Fixed::ZERO, Fixed::ZERO);
        for cache in &self.view.caches {
            let tenants = self.residents(cache).map(|(app, threads)| {
                Tenant::new(
                    app.profile.as_ref().unwrap(),
                    threads,
                    self.allotment(app.id, cache),
                )
            });
            let mut tenants = List::collect(tenants).unwrap();
            predict(&mut tenants, cache.peak_mbps);
            for &Tenant { slowdown, .. } in &tenants {
                (least, worst) = (least.min(slowdown), worst.max(slowdown));
                throughput += Fixed::ONE / slowdown;
            }
        }
        (worst / least, throughput)
    }

    pub(crate) fn statistic(&self, name: &str) -> u64 {
        let (_, read) = P::STATISTICS.iter().find(|it| it.0 == name).unwrap();
        read(&self.policy)
    }
}
