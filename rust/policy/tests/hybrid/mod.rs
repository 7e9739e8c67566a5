// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a placement policy on big and small cores, in the Cargo tests and under KUnit alike.

#![allow(dead_code)]

use crate::policy::{
    speedup, Application, ApplicationId, Budget, ClassScores, CoreType, Cpu, CpuSet, Facilities,
    Fixed, List, PerfEvent, Plan, Policy, Sample, Thread, ThreadId, View,
};

const PERIOD_NS: u64 = 100_000_000;
const SAMPLE_NS: u64 = 20_000_000;

/// The thesis's table 1, for a Core i9-12900K.
pub(crate) const ALDER_LAKE: [ClassScores; 4] = [
    ClassScores { big: 65, small: 39 },
    ClassScores { big: 77, small: 39 },
    ClassScores {
        big: 102,
        small: 39,
    },
    ClassScores { big: 51, small: 39 },
];

/// Predicts the four factors of [`ALDER_LAKE`] for the four [`CLASSES`], on either type of core.
pub(crate) const MODEL: &str = "corral-speedup-model 1
big 1.31
ipc 1.5 0.36
ipc 1.8 0.3
ipc 2.3 0.65
small 1.67
loads 150 0.3
loads 250 0.65
loads 350 -1.31
checksum none
";

/// A phase of a program. It runs an instruction a nanosecond on a small core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Code {
    /// Its speedup factor, in hundredths.
    pub(crate) factor: u64,
    /// What Thread Director takes it for. The loads follow from this.
    pub(crate) class: u8,
}

pub(crate) const CLASSES: [Code; 4] = [code(167, 0), code(197, 1), code(262, 2), code(131, 3)];

pub(crate) const fn code(factor: u64, class: u8) -> Code {
    Code { factor, class }
}

impl Code {
    pub(crate) fn sample(self, core_type: CoreType) -> Sample {
        let is_big = core_type == CoreType::Big;
        let instructions = SAMPLE_NS / 100 * if is_big { self.factor } else { 100 };
        let events = speedup::COUNTING.on(core_type);
        let count = |index| match events.get(index)? {
            PerfEvent::Instructions => Some(instructions),
            PerfEvent::Cycles => Some(SAMPLE_NS),
            PerfEvent::Branches => Some(instructions / 5),
            PerfEvent::L1Loads => Some(instructions / 10 * (u64::from(self.class) + 1)),
            _ => None,
        };
        Sample {
            thread: ThreadId::default(),
            core_type,
            tag: 0,
            run_time_ns: SAMPLE_NS,
            thread_class: is_big.then_some(self.class),
            events,
            counts: core::array::from_fn(count),
        }
    }
}

pub(crate) fn hundredths(number: Fixed) -> u32 {
    (number * Fixed::whole(100)).round()
}

pub(crate) fn cpus(list: &str) -> CpuSet {
    CpuSet::parse(list).unwrap()
}

pub(crate) struct Hybrid<P: Policy> {
    pub(crate) view: View,
    pub(crate) policy: P,
    pub(crate) parameters: P::Parameters,
    pub(crate) plan: Plan,
    /// For each thread by id: what it runs, and the periods it has spent on big cores.
    pub(crate) programs: List<(Code, u32)>,
}

impl<P: Policy> Hybrid<P> {
    /// A machine with no counters. The first CPUs are the big ones.
    pub(crate) fn new(big: u32, small: u32) -> Self {
        let first = |count| (0..count).filter_map(Cpu::new).collect();
        Self {
            view: View {
                window_ns: PERIOD_NS,
                cpus: first(big + small),
                big_cpus: first(big),
                class_scores: List::collect(ALDER_LAKE).unwrap(),
                ..View::default()
            },
            policy: P::default(),
            parameters: Default::default(),
            plan: Plan::default(),
            programs: List::new(),
        }
    }

    /// Starts an application on the last CPU, and returns its first thread. The others follow it.
    pub(crate) fn start(&mut self, threads: usize, code: Code) -> usize {
        let first = self.programs.len();
        let mut app = Application {
            id: ApplicationId(first as u64),
            allowed: self.view.cpus,
            ..Application::default()
        };
        for id in first..first + threads {
            let thread = Thread {
                id: ThreadId(id as u64),
                cpu: self.view.cpus.iter().last().unwrap(),
                allowed: self.view.cpus,
                movable: true,
                runnable: true,
                ..Thread::default()
            };
            app.threads.push(thread).unwrap();
            self.programs.push((code, 0)).unwrap();
        }
        self.view.applications.push(app).unwrap();
        first
    }

    pub(crate) fn thread(&mut self, id: usize) -> &mut Thread {
        let apps = self.view.applications.iter_mut();
        let mut threads = apps.flat_map(|app| app.threads.iter_mut());
        threads.find(|it| it.id.0 == id as u64).unwrap()
    }

    /// Decides before the window is over, and moves the threads.
    pub(crate) fn decide(&mut self) {
        self.plan = Plan::default();
        let (view, plan) = (&mut self.view, &mut self.plan);
        let decided = (self.policy).decide(view, &self.parameters, plan, &mut Budget::default());
        assert_eq!(decided, Ok(()));
        assert_eq!(plan.check(view, P::OWNS), Ok(()));
        view.window_ends = false;
        for app in view.applications.iter_mut() {
            app.samples.clear();
            for thread in app.threads.iter_mut().filter(|it| it.movable) {
                let cpus = plan.placement(app.id, thread.id);
                let stays = |it: &CpuSet| (*it & thread.allowed).contains(thread.cpu);
                if let Some(cpus) = cpus.filter(|it| !stays(it)) {
                    thread.cpu = (*cpus & thread.allowed).iter().next().unwrap();
                }
            }
        }
    }

    /// Lets every runnable thread run for some periods, and decides after each.
    pub(crate) fn run(&mut self, periods: u32) {
        for _ in 0..periods {
            let view = &mut self.view;
            let samples = match view.facilities.contains(Facilities::COUNTERS) {
                true => PERIOD_NS / SAMPLE_NS,
                false => 0,
            };
            for app in view.applications.iter_mut() {
                for thread in app.threads.iter_mut().filter(|it| it.runnable) {
                    let (code, on_big) = &mut self.programs[thread.id.0 as usize];
                    let is_big = view.big_cpus.contains(thread.cpu);
                    *on_big += u32::from(is_big);
                    thread.run_time_ns += PERIOD_NS;
                    let core_type = [CoreType::Small, CoreType::Big][usize::from(is_big)];
                    let mut sample = code.sample(core_type);
                    sample.thread = thread.id;
                    (0..samples).for_each(|_| app.samples.push(sample).unwrap());
                }
            }
            (view.now_ns, view.window_ends) = (view.now_ns + PERIOD_NS, true);
            self.decide();
        }
    }

    /// Runs, and returns for how many of those periods the first threads had big cores.
    pub(crate) fn big_periods<const N: usize>(&mut self, periods: u32) -> [u32; N] {
        self.programs.iter_mut().for_each(|it| it.1 = 0);
        self.run(periods);
        core::array::from_fn(|id| self.programs[id].1)
    }

    pub(crate) fn is_big(&mut self, id: usize) -> bool {
        let cpu = self.thread(id).cpu;
        self.view.big_cpus.contains(cpu)
    }

    /// How many runnable threads are on `cpus`.
    pub(crate) fn load(&self, cpus: &CpuSet) -> u32 {
        let runnable = self.view.threads().filter(|it| it.runnable);
        runnable.filter(|it| cpus.contains(it.cpu)).count() as u32
    }

    pub(crate) fn statistic(&self, name: &str) -> u64 {
        let (_, read) = P::STATISTICS.iter().find(|it| it.0 == name).unwrap();
        read(&self.policy)
    }
}
