// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Containers that are processes. Their jobs are programs from shared objects.
//!
//! The processes share no memory with each other or with the server, so one can die at any moment
//! and take nothing but its job along. A core moves in three messages: the server lowers one job's
//! grant, that job's worker reports at its next boundary that it has stopped, and the server raises
//! the other job's grant. So the jobs never run on more cores than the server has.
//!
//! Lock order: the job table, then `Processes::state`. Nothing blocks under either.

mod channel;
mod container;
mod slot;
mod supervisor;

pub use container::run_container;

use super::{
    containers::Containers, meter::Report, Handle, JobId, Needs, Outcome, Policy, ProgramError,
    Refusal, Server,
};
use crate::{
    account::Totals,
    lock,
    runtime::{MemoryLimits, Runtime},
    Settings,
};
use channel::{ProgramFile, MAX_MESSAGE_BYTES};
use slot::{PlacedJob, Slot};
use std::{
    collections::BTreeMap,
    fs::File,
    io, mem,
    os::fd::AsRawFd,
    path::{self, Path, PathBuf},
    process::Command,
    sync::{Arc, Condvar, Mutex},
    thread::{self, JoinHandle},
};
use supervisor::Supervisor;

/// The most bytes of an input, as JSON. The rest of a message is for the program's path.
const MAX_INPUT_BYTES: usize = MAX_MESSAGE_BYTES - (32 << 10);

type Output = Result<String, ProgramError>;

/// The containers of a [`Server`] whose jobs are programs, and run in processes of their own.
///
/// Such a job can always be cancelled, and its crash harms no other. A process starts when its
/// container is first needed, and runs one job after another until one crashes or is cancelled.
pub struct Processes {
    settings: Settings,
    command: Box<dyn Fn() -> Command + Send + Sync>,
    programs: BTreeMap<String, (ProgramFile, File)>,
    state: Mutex<State>,
    /// Wakes each supervisor while it has no process.
    needs_process: Box<[Condvar]>,
    supervisors: Mutex<Vec<JoinHandle<()>>>,
}

#[derive(Default)]
struct State {
    slots: Vec<Slot>,
    cores: usize,
    /// The times of the jobs whose reports are no longer in `slots`.
    spent: Totals,
    is_closed: bool,
}

impl State {
    /// The container that the process of `supervisor` serves at the moment.
    fn container_of(&self, supervisor: usize) -> usize {
        let is_served = |slot: &Slot| slot.process.supervisor == supervisor;
        let container = self.slots.iter().position(is_served);
        container.expect("every supervisor has a slot")
    }

    fn slot_of(&mut self, supervisor: usize) -> &mut Slot {
        let container = self.container_of(supervisor);
        &mut self.slots[container]
    }

    /// Gives idle processes to the jobs for which none could be started, oldest first.
    fn reassign_idle_processes(&mut self) {
        loop {
            let slots = self.slots.iter().enumerate();
            let stalled = slots.filter_map(|(at, slot)| Some((slot.stalled_job()?.ticket.id, at)));
            let Some((_, stalled)) = stalled.min() else {
                return;
            };
            let is_idle = |slot: &Slot| slot.is_ready() && slot.job.is_none();
            let Some(idle) = self.slots.iter().position(is_idle) else {
                return;
            };
            let ready = mem::take(&mut self.slots[idle].process);
            self.slots[idle].process = mem::replace(&mut self.slots[stalled].process, ready);
        }
    }

    /// Takes back the cores that jobs have lost, and hands out those that are free.
    fn follow_quotas(&mut self) {
        self.reassign_idle_processes();
        // A stalled job waits for another to end, so it must not keep the cores from that one.
        let stalled = self
            .slots
            .iter()
            .filter(|slot| slot.stalled_job().is_some());
        let mut unused: usize = stalled.map(|slot| slot.quota).sum();
        let mut held: usize = self.slots.iter().map(|slot| slot.held).sum();
        for slot in self.slots.iter_mut().filter(|slot| slot.is_ready()) {
            let extra = slot.job.as_ref().map_or(0, |_| mem::take(&mut unused));
            let before = slot.held;
            slot.follow_quota(extra, self.cores.saturating_sub(held));
            held += slot.held - before;
        }
    }
}

fn times(report: &Report) -> Totals {
    Totals {
        working: report.working,
        stealing: report.stealing,
        ..Totals::default()
    }
}

fn open(path: &Path) -> io::Result<(ProgramFile, File)> {
    let file = File::open(path)
        .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
    let (path, fd) = (path::absolute(path)?.into(), file.as_raw_fd());
    Ok((ProgramFile { path, fd }, file))
}

impl Server<Processes> {
    /// Starts a server that runs up to `containers` jobs at once, each in a process. `programs` has
    /// the names and files of the shared objects, and it is an error if one cannot be loaded.
    ///
    /// `command` must start a program that calls [`run_container`] of this very build, such as
    /// `/proc/self/exe` with some argument. The caller must not ignore `SIGCHLD`, or reap children
    /// that are not its own.
    pub fn with_processes(
        settings: Settings,
        containers: usize,
        policy: impl Policy,
        programs: &BTreeMap<String, PathBuf>,
        command: impl Fn() -> Command + Send + Sync + 'static,
    ) -> io::Result<Self> {
        super::check_containers(containers)?;
        let cannot_load = |name, error| io::Error::other(format!("cannot load {name}: {error}"));
        let mut opened = BTreeMap::new();
        for (name, path) in programs {
            let program = open(path).map_err(|error| cannot_load(name, error))?;
            opened.insert(name.clone(), program);
        }
        let runtime = Runtime::new(settings, 0, false)?;
        let state = State {
            slots: (0..containers).map(Slot::new).collect(),
            ..State::default()
        };
        let processes = Arc::new(Processes {
            settings: runtime.settings.clone(),
            command: Box::new(command),
            programs: opened,
            state: Mutex::new(state),
            needs_process: (0..containers).map(|_| Condvar::new()).collect(),
            supervisors: Mutex::default(),
        });
        let server = Self::start(runtime, processes.clone(), containers, Box::new(policy))?;
        for index in 0..containers {
            let mut supervisor = Supervisor::new(&processes, index);
            if index == 0 {
                supervisor.start()?;
                for (name, (file, _)) in programs.keys().zip(processes.programs.values()) {
                    supervisor
                        .load(file)
                        .map_err(|error| cannot_load(name, error))?;
                }
            }
            let builder = thread::Builder::new().name("steal-watcher".into());
            lock(&processes.supervisors).push(builder.spawn(move || supervisor.run())?);
        }
        Ok(server)
    }

    /// Submits a job that runs the `program` of that name on `input`.
    pub fn run(&self, needs: Needs, program: &str, input: &str) -> Result<Handle<Output>, Refusal> {
        Handle::new(|done| self.run_with(needs, program, input, done))
    }

    /// As [`Self::run`], but calls `done` with the outcome. Keep that brief: it holds up a container.
    pub fn run_with(
        &self,
        needs: Needs,
        program: &str,
        input: &str,
        done: impl FnOnce(Outcome<Output>) + Send + 'static,
    ) -> Result<JobId, Refusal> {
        let processes = self.containers.clone();
        let Some((file, _)) = processes.programs.get(program) else {
            return Err(Refusal::UnknownProgram(program.into()));
        };
        if input.contains('\0') {
            return Err(Refusal::Input("the input has a NUL"));
        } else if serde_json::to_vec(input).is_ok_and(|json| json.len() > MAX_INPUT_BYTES) {
            return Err(Refusal::Input("the input has more than 128 KiB"));
        }
        let (program, input) = (file.clone(), input.into());
        self.enqueue(needs, Box::new(done), move |ticket| {
            processes.place(PlacedJob {
                ticket,
                program,
                input,
                sent: None,
                failed_tries: 0,
                is_cancelled: false,
            })
        })
    }

    /// The names of the programs, in order.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.containers.programs.keys().map(String::as_str)
    }
}

impl Processes {
    /// The job goes to the container's process as soon as there is one, and a core is free.
    fn place(&self, job: PlacedJob) {
        let (state, index) = (&mut *lock(&self.state), job.ticket.container);
        let slot = &mut state.slots[index];
        state.spent = state.spent + times(&mem::take(&mut slot.report));
        slot.job = Some(job);
        if !slot.is_ready() {
            self.needs_process[slot.process.supervisor].notify_one();
        }
    }
}

impl Containers for Processes {
    fn allot(&self, cores: usize, quotas: &[usize], _borrowers: &[usize]) {
        let mut state = lock(&self.state);
        state.cores = cores;
        for (slot, &quota) in state.slots.iter_mut().zip(quotas) {
            slot.quota = quota;
        }
        state.follow_quotas();
    }

    /// The limits go out with the `allot` that follows.
    fn limit_memory(&self, limits: &[MemoryLimits]) {
        for (slot, &limits) in lock(&self.state).slots.iter_mut().zip(limits) {
            slot.limits = limits;
        }
    }

    /// Each process ends its own quanta.
    fn end_quantum(&self, _index: usize) {}

    fn report(&self, index: usize) -> Report {
        lock(&self.state).slots[index].report
    }

    fn totals(&self) -> Totals {
        let state = lock(&self.state);
        state.spent + state.slots.iter().map(|slot| times(&slot.report)).sum()
    }

    fn cancel(&self, index: usize) {
        let slot = &mut lock(&self.state).slots[index];
        if let Some(job) = &mut slot.job {
            job.is_cancelled = true;
            slot.kill();
            self.needs_process[slot.process.supervisor].notify_one();
        }
    }

    /// A rule for the server's pid covers only the children that it starts from then on.
    fn note_attached(&self) {
        for slot in &mut lock(&self.state).slots {
            slot.process.is_stale = true;
            if !slot.has_sent_job() {
                slot.retire();
            }
        }
    }

    fn close(&self) {
        let mut state = lock(&self.state);
        state.is_closed = true;
        state.slots.iter_mut().for_each(Slot::retire);
        drop(state);
        self.needs_process.iter().for_each(Condvar::notify_one);
        let own = thread::current().id();
        for supervisor in mem::take(&mut *lock(&self.supervisors)) {
            // A job's `done` may drop the server.
            if supervisor.thread().id() != own {
                let _ = supervisor.join();
            }
        }
    }
}
