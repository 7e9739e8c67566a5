// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The teams of workers, and what they share. A pool has one team; a server has one for each job.

use crate::{
    account::{Account, Reading, Totals},
    lock,
    roster::{Roster, Seat, Work},
    task::Task,
    worker::Worker,
    Settings,
};
use corral::Page;
use crossbeam_deque::{self as deque, Injector, Stealer};
use crossbeam_utils::CachePadded;
use std::{
    io,
    sync::{
        atomic::{AtomicUsize, Ordering::*},
        Arc, Mutex, Weak,
    },
    thread::{self, JoinHandle},
    time::Instant,
};

/// The part of a worker that others see.
pub(crate) struct Desk {
    pub(crate) stealer: Stealer<Task>,
    pub(crate) account: CachePadded<Mutex<Account>>,
    /// Until its thread takes it.
    deque: Mutex<Option<deque::Worker<Task>>>,
}

/// What a team's threads state in their slots of the page. 0 is none.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct MemoryLimits {
    pub(crate) ways: u32,
    pub(crate) mbps: u32,
    pub(crate) group: u32,
}

pub(crate) struct Team {
    desks: Box<[Desk]>,
    hired: AtomicUsize,
    /// Tasks from threads that are not of this team.
    pub(crate) inbox: Injector<Task>,
    slots: Mutex<(MemoryLimits, Vec<u32>)>,
}

impl Team {
    fn new(workers: usize) -> Self {
        let desk = |_| {
            let deque = deque::Worker::new_lifo();
            Desk {
                stealer: deque.stealer(),
                account: Mutex::new(Account::new()).into(),
                deque: Mutex::new(Some(deque)),
            }
        };
        Self {
            desks: (0..workers).map(desk).collect(),
            hired: AtomicUsize::new(0),
            inbox: Injector::new(),
            slots: Mutex::default(),
        }
    }

    /// Those that have a thread.
    pub(crate) fn desks(&self) -> &[Desk] {
        &self.desks[..self.hired.load(Acquire)]
    }
}

pub(crate) struct Runtime {
    pub(crate) settings: Settings,
    pub(crate) roster: Roster,
    pub(crate) teams: Box<[Team]>,
    /// `None` without the module.
    pub(crate) page: Option<Page>,
    has_slots: bool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    this: Weak<Self>,
}

impl Runtime {
    /// No team has a core yet. The caller must [`Runtime::close`] it.
    pub(crate) fn new(settings: Settings, teams: usize, has_slots: bool) -> io::Result<Arc<Self>> {
        let settings = settings.resolved()?;
        let slots = (usize::from(has_slots) * teams * settings.threads) as u32;
        let runtime = Arc::new_cyclic(|this| Self {
            roster: Roster::new(teams, settings.threads),
            teams: (0..teams).map(|_| Team::new(settings.threads)).collect(),
            page: Page::open(slots.min(Page::MAX_SLOTS)).ok(),
            has_slots,
            threads: Mutex::default(),
            this: this.clone(),
            settings,
        });
        if !(0..teams).all(|team| runtime.roster.found(&*runtime, team)) {
            runtime.close();
            return Err(io::Error::other("cannot start a worker thread"));
        }
        if let Some(page) = &runtime.page {
            page.set_max_threads(runtime.settings.threads as u32);
            page.set_desire(1);
            page.heartbeat();
            page.set_malleable(true);
        }
        runtime.notify();
        Ok(runtime)
    }

    /// The cores that the kernel allows.
    pub(crate) fn target(&self) -> usize {
        let target = self.page.as_ref().and_then(Page::thread_target);
        target
            .map_or(usize::MAX, |it| it.get() as usize)
            .min(self.settings.threads)
    }

    /// Has the plugin look at the page. If that fails, it does so at its next period.
    pub(crate) fn notify(&self) {
        if let Some(page) = &self.page {
            let _ = page.device().notify();
        }
    }

    /// Queues a task from outside `team`.
    pub(crate) fn inject(&self, team: usize, task: Task) {
        self.teams[team].inbox.push(task);
        self.roster.offer(self, team);
    }

    pub(crate) fn read(&self, team: usize) -> Reading {
        let (desks, at) = (self.teams[team].desks(), Instant::now());
        let totals = desks.iter().map(|desk| lock(&desk.account).totals(at));
        Reading {
            at,
            totals: totals.fold(Totals::default(), |sum, it| sum + it),
            deques: desks.len(),
            ready: self.queued(team) + self.roster.suspended(team),
        }
    }

    /// Says whether that is a change, of which the caller should [`Runtime::notify`] the kernel.
    pub(crate) fn limit_memory(&self, team: usize, limits: MemoryLimits) -> bool {
        let (current, slots) = &mut *lock(&self.teams[team].slots);
        let is_new = std::mem::replace(current, limits) != limits;
        if is_new {
            slots.iter().for_each(|&slot| self.write_slot(slot, limits));
        }
        is_new
    }

    fn write_slot(&self, slot: u32, limits: MemoryLimits) {
        if let Some(slot) = self.page.as_ref().and_then(|page| page.slot(slot)) {
            slot.set_limit_group(limits.group);
            slot.set_cache_ways_limit(limits.ways);
            slot.set_bandwidth_limit_mbps(limits.mbps);
        }
    }

    fn claim_slot(&self, team: usize) {
        let page = self.page.as_ref().filter(|_| self.has_slots);
        if let Some(slot) = page.and_then(|page| page.claim_slot().ok()) {
            let (limits, slots) = &mut *lock(&self.teams[team].slots);
            slots.push(slot.index());
            if *limits != MemoryLimits::default() {
                self.write_slot(slot.index(), *limits);
                self.notify();
            }
        }
    }

    /// Ends the workers. All tasks must be done.
    pub(crate) fn close(&self) {
        self.roster.close();
        let threads = std::mem::take(&mut *lock(&self.threads));
        let own = thread::current().id();
        for thread in threads.into_iter().filter(|it| it.thread().id() != own) {
            // Every task catches its own panic.
            let _ = thread.join();
        }
    }
}

impl Work for Runtime {
    fn queued(&self, team: usize) -> usize {
        let team = &self.teams[team];
        let lengths = team.desks().iter().map(|desk| desk.stealer.len());
        team.inbox.len() + lengths.sum::<usize>()
    }

    fn hire(&self, seat: Seat) -> bool {
        let Some(runtime) = self.this.upgrade() else {
            return false;
        };
        let builder = thread::Builder::new().name(format!("steal-{}.{}", seat.team, seat.index));
        let started = builder
            .stack_size(self.settings.stack_bytes)
            .spawn(move || {
                let desk = &runtime.teams[seat.team].desks[seat.index];
                let deque = lock(&desk.deque).take();
                runtime.claim_slot(seat.team);
                if let Some(deque) = deque {
                    Worker::run(&runtime, seat, desk, deque);
                }
            });
        started.is_ok_and(|thread| {
            lock(&self.threads).push(thread);
            self.teams[seat.team].hired.store(seat.index + 1, Release);
            true
        })
    }
}
