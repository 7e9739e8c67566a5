// SPDX-License-Identifier: GPL-2.0

//! The applications of a scene, which follow each plan.

use super::{program::Program, Scene};
use corral_policy::{
    Activity, Application, ApplicationId, Beacon, CacheId,
    CoreType::{Big, Small},
    Counting, Cpu, CpuSet, List, Plan, ProcessHints, Result, Thread, ThreadHints, ThreadId, View,
};
use corral_sim::{Machine, START_NS};
use fastrand::Rng;

const MACHINE: Machine = Machine {
    groups: 64,
    cores: 16,
    ways: crate::profiles::WAYS,
    peak_mbps: None,
};
/// Beside that of all ways, as on a Xeon.
const CLASSES: u32 = 15;
const MALLEABLE_ONE_IN: u64 = 8;
/// These are kept to one group by their users.
const PINNED_ONE_IN: u64 = 16;
const THREADS_PER_PROCESS: usize = 10;
/// As many as a sweep takes at each size.
const SAMPLES_PER_PERIOD: usize = 2;

pub(super) struct SyntheticApps {
    pub(super) view: View,
    scene: Scene,
    programs: Vec<Program>,
    rng: Rng,
    /// How many there have been.
    applications: u64,
    threads: usize,
}

impl SyntheticApps {
    pub(super) fn new(scene: Scene, seed: u64) -> Result<Self> {
        let mut view = MACHINE.view()?;
        view.big_cpus = view.cpus.iter().step_by(2).collect();
        for cache in view.caches.iter_mut() {
            cache.classes = CLASSES;
        }
        (view.now_ns, view.window_ends) = (START_NS, true);
        let mut rng = Rng::with_seed(seed);
        let mut this = Self {
            view,
            scene,
            programs: Program::all(&mut rng)?,
            rng,
            applications: 0,
            threads: 0,
        };
        for _ in 0..scene.apps {
            this.start_application(scene.is_known)?;
        }
        Ok(this)
    }

    pub(super) fn next_application(&self) -> ApplicationId {
        ApplicationId(self.applications + 1)
    }

    /// Starts one whose curves are unknown. Any other but the oldest and the first newcomer ends.
    pub(super) fn replace_an_application(&mut self) -> Result {
        let first_newcomer = ApplicationId(self.scene.apps as u64 + 1);
        let others = self.view.applications.iter().skip(1).map(|app| app.id);
        let others = Vec::from_iter(others.filter(|&id| id != first_newcomer));
        let Some(leaver) = self.rng.choice(others) else {
            return Ok(());
        };
        self.view.applications.retain(|app| app.id != leaver);
        self.start_application(false)
    }

    fn start_application(&mut self, is_known: bool) -> Result {
        let id = self.next_application();
        let mut app = Application {
            id,
            allowed: match id.0 % PINNED_ONE_IN {
                0 => self.view.groups[self.rng.usize(..self.view.groups.len())].cpus,
                _ => self.view.cpus,
            },
            ..Application::default()
        };
        if is_known {
            app.profile = Some(Program::of(id, &self.programs).profile.try_clone()?);
        }
        let is_newcomer = self.applications >= self.scene.apps as u64;
        for index in 0..self.scene.threads {
            let number = self.threads + index;
            let thread = Thread {
                id: ThreadId(number as u64 + 1),
                pid: (number - index % THREADS_PER_PROCESS) as u32 + 1,
                is_main: index % THREADS_PER_PROCESS == 0,
                cpu: any_of(&app.allowed, &mut self.rng),
                allowed: app.allowed,
                movable: true,
                runnable: number % self.scene.runnable_one_in == 0 || (is_newcomer && index == 0),
                run_time_ns: START_NS / 1000,
                hints: ThreadHints {
                    beacon: Some(beacon(number as u64)),
                    ..ThreadHints::default()
                },
                ..Thread::default()
            };
            if thread.is_main && id.0 % MALLEABLE_ONE_IN == 1 {
                app.hints.push(ProcessHints {
                    pid: thread.pid,
                    malleable: true,
                    ..ProcessHints::default()
                })?;
            }
            app.threads.push(thread)?;
        }
        // The kernel finds them in a hash table.
        self.rng.shuffle(&mut app.threads);
        (self.applications, self.threads) = (id.0, self.threads + self.scene.threads);
        self.view.applications.push(app)
    }

    /// Lets the runnable threads run for `ns` under `plan`.
    pub(super) fn run(&mut self, ns: u64, plan: &Plan, counting: &Counting) -> Result {
        let runnable = self.view.threads().filter(|thread| thread.runnable);
        let ran_ns = ns.min(ns * u64::from(Cpu::LIMIT) / runnable.count() as u64);
        (self.view.now_ns, self.view.window_ns) = (self.view.now_ns + ns, ns);

        for app in self.view.applications.iter_mut() {
            let program = Program::of(app.id, &self.programs);
            let tag = plan.window(app.id).unwrap_or(counting.window).tag;
            let widest = app.runnable().min(Cpu::LIMIT);
            let times = (0..=widest).map(|count| if count == widest { ns } else { 0 });
            app.activity = Activity(List::collect(times)?);
            app.samples.clear();
            for thread in app.threads.iter_mut().filter(|thread| thread.runnable) {
                let placed = plan.placement(app.id, thread.id);
                let placed = placed.and_then(|&cpus| (cpus & thread.allowed).non_empty());
                if let Some(cpus) = placed.filter(|cpus| !cpus.contains(thread.cpu)) {
                    thread.cpu = any_of(&cpus, &mut self.rng);
                }
                thread.run_time_ns += ran_ns;
                if counting.is_none() {
                    continue;
                }

                let allotment = plan.allotment(app.id, CacheId(MACHINE.group_of(thread.cpu)));
                let ways = allotment.unwrap_or(MACHINE.whole_cache()).ways.count();
                let is_big = self.view.big_cpus.contains(thread.cpu);
                let core_type = if is_big { Big } else { Small };
                let mut sample = program.sample(counting.on(core_type), core_type, ways);
                (sample.thread, sample.tag) = (thread.id, tag);
                (0..SAMPLES_PER_PERIOD).try_for_each(|_| app.samples.push(sample))?;
            }
        }
        Ok(())
    }
}

fn any_of(cpus: &CpuSet, rng: &mut Rng) -> Cpu {
    let mut draws = std::iter::repeat_with(|| Cpu::new(rng.u32(..Cpu::LIMIT))).flatten();
    draws.find(|&cpu| cpus.contains(cpu)).unwrap_or_default()
}

/// Every thread is in one, and half of them wait.
fn beacon(number: u64) -> Beacon {
    Beacon {
        reuses: number % 3 != 0,
        footprint_bytes: (1 + number % 8) << 20,
        duration_ns: (1 + number % 7) * 100_000_000,
        is_expected: number % 5 == 0,
        waits: number % 2 == 0,
        serial: 1,
    }
}
