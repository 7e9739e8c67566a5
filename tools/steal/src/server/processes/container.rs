// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The process of one container. Its main thread takes the server's orders, and a team runs its job.
//!
//! Lock order: `Container::job`, then the runtime's locks.

use super::channel::{monotonic_time, Channel, Ending, Grant, Notice, Order, ProgramFile, Setup};
use crate::server::{job::message, meter::Meter, Program};
use crate::{
    lock,
    monitor::request_short_slice,
    runtime::{Listener, Runtime},
    task::{catch, Task},
};
use std::{
    collections::BTreeMap,
    ffi::{c_int, CString},
    fs::{self, File},
    io, mem,
    os::fd::{AsFd, AsRawFd, RawFd},
    os::unix::{fs::MetadataExt, process::parent_id},
    path::Path,
    process, ptr,
    sync::{
        atomic::{AtomicBool, AtomicI32, Ordering::SeqCst},
        Arc, Mutex,
    },
    time::{Duration, Instant},
};

/// How long the exit handlers of a container's programs may take.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// The container's pid, for [`ignore_in_container`].
static PID: AtomicI32 = AtomicI32::new(0);
/// The channel's descriptor, for [`close_channel`].
static CHANNEL_FD: AtomicI32 = AtomicI32::new(-1);

struct Container {
    channel: Channel,
    runtime: Arc<Runtime>,
    /// Notices about a job are sent under this lock, so none follows the one of its end.
    job: Mutex<Option<RunningJob>>,
    /// The server waits for cores that the job has lost.
    has_surplus: AtomicBool,
    programs: Mutex<BTreeMap<RawFd, Program>>,
}

struct RunningJob {
    meter: Meter,
    serial: u64,
}

/// The main function of a container's process; see [`super::Server::with_processes`].
///
/// It returns only if the process was not started by a server, or cannot serve it.
///
/// # Safety
///
/// The server's programs become part of this process, as with [`Program::load`]. No other thread
/// may use the standard input, or depend on how signals are handled.
pub unsafe fn run_container() -> io::Error {
    let mut buffer = Vec::new();
    match Container::start(&mut buffer) {
        Ok(container) => container.serve(&mut buffer),
        Err(error) => error,
    }
}

/// Runs in a child that a job forks. If that kept the channel open, a crash would go unnoticed.
extern "C" fn close_channel() {
    // SAFETY: The child has none of the threads that use the descriptor, and it is closed once.
    unsafe { libc::close(CHANNEL_FD.swap(-1, SeqCst)) };
}

/// In a child that a job has forked, the signal has its default action. A fork handler could not
/// restore that in time for a signal that is sent right after the fork.
extern "C" fn ignore_in_container(signal: c_int) {
    // SAFETY: These calls have no requirements, and are async-signal-safe.
    unsafe {
        if libc::getpid() != PID.load(SeqCst) {
            libc::signal(signal, libc::SIG_DFL);
            libc::kill(libc::getpid(), signal);
        }
    }
}

/// Ends an idle container. That runs its programs' exit handlers and flushes what they have
/// printed, either of which may block.
fn exit_within_timeout() -> ! {
    // SAFETY: Zeros are valid for both structures, and all pointers are valid or may be null.
    unsafe {
        let (mut event, mut expiry): (libc::sigevent, libc::itimerspec) = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
        expiry.it_value = corral::sys::timespec(EXIT_TIMEOUT);
        let mut timer = ptr::null_mut();
        if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) != 0
            || libc::timer_settime(timer, 0, &expiry, ptr::null_mut()) != 0
        {
            libc::_exit(0);
        }
    }
    process::exit(0)
}

/// Ends a container that has lost touch with its server, along with its job's children.
fn kill_process_group() -> ! {
    // SAFETY: These calls have no requirements.
    unsafe {
        libc::kill(-libc::getpid(), libc::SIGKILL);
        libc::_exit(1)
    }
}

/// Moves the channel away from the standard input, and prepares the process for foreign code.
fn prepare_process() -> io::Result<Channel> {
    let channel = Channel::from(io::stdin().as_fd().try_clone_to_owned()?);
    let null = File::open("/dev/null")?;
    CHANNEL_FD.store(channel.fd.as_raw_fd(), SeqCst);
    PID.store(process::id() as libc::pid_t, SeqCst);
    // SAFETY: `run_container`'s caller leaves the standard input and the signals to this. Both
    // handlers are async-signal-safe, and the name is a C string.
    unsafe {
        corral::sys::check(libc::dup2(null.as_raw_fd(), libc::STDIN_FILENO))?;
        libc::pthread_atfork(None, None, Some(close_channel));
        libc::prctl(libc::PR_SET_NAME, c"steal-container".as_ptr());
        // systemd signals all processes of a service, and then the server lets its jobs finish.
        // `SIG_IGN` would also hold for a job's children, even after an `exec`.
        for signal in [libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, ignore_in_container as libc::sighandler_t);
        }
        // Rust's handlers would turn a stack overflow into an abort, and swallow a `raise`.
        for signal in [libc::SIGSEGV, libc::SIGBUS] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    Ok(channel)
}

impl Container {
    fn start(buffer: &mut Vec<u8>) -> io::Result<Arc<Self>> {
        let channel = prepare_process()?;
        let runtime = Runtime::delegated(channel.receive::<Setup>(buffer)?.settings());
        let outcome = runtime.as_ref().map(drop).map_err(io::Error::to_string);
        channel.send(&Notice::Ready(outcome))?;
        let container = Arc::new(Self {
            channel,
            runtime: runtime?,
            job: Mutex::new(None),
            has_surplus: AtomicBool::new(false),
            programs: Mutex::default(),
        });
        let listener: Arc<dyn Listener> = container.clone();
        container
            .runtime
            .listener
            .get_or_init(|| Arc::downgrade(&listener));
        Ok(container)
    }

    fn serve(self: Arc<Self>, buffer: &mut Vec<u8>) -> ! {
        let (quantum, mut due, mut needs_slice) = (self.runtime.settings.quantum, None, true);
        loop {
            needs_slice = needs_slice && request_short_slice();
            if let Some(time) = due {
                let left = Instant::saturating_duration_since(&time, Instant::now());
                if left.is_zero() || !self.channel.is_readable(left) {
                    due = self.end_quantum().then(|| Instant::now() + quantum);
                    continue;
                }
            }
            match self.channel.receive(buffer) {
                Ok(Order::Load(file)) => {
                    let outcome = self.load(&file).map(drop);
                    self.answer(&Notice::Ready(outcome));
                }
                Ok(Order::Run(file, input, grant)) => {
                    self.clone().begin(file, input, grant);
                    due = Some(Instant::now() + quantum);
                }
                Ok(Order::Allot(grant)) => self.allot(grant),
                Ok(Order::Limit(limits)) => {
                    if self.runtime.limit_memory(0, limits) {
                        self.runtime.notify();
                    }
                }
                Err(_) if lock(&self.job).is_none() => exit_within_timeout(),
                Err(_) => kill_process_group(),
            }
        }
    }

    /// Sends a notice that the server waits for. If that fails, the server sees a crash instead.
    fn answer(&self, notice: &Notice) {
        if self.channel.send(notice).is_err() {
            kill_process_group();
        }
    }

    fn load(&self, file: &ProgramFile) -> Result<Program, String> {
        let mut programs = lock(&self.programs);
        if let Some(&program) = programs.get(&file.fd) {
            return Ok(program);
        }
        // All containers run the file that the server has opened, even if it has been replaced.
        // Its own path is preferred, since the libraries that it needs may be found from there.
        let opened = format!("/proc/{}/fd/{}", parent_id(), file.fd);
        let (opened, named) = (Path::new(&opened), Path::new(&file.path));
        let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        let is_replaced = identity(opened).is_some_and(|opened| identity(named) != Some(opened));
        // SAFETY: The caller of `run_container` trusts the server's programs.
        let program = unsafe { Program::load(if is_replaced { opened } else { named }) };
        let program = program.map_err(|error| error.to_string())?;
        programs.insert(file.fd, program);
        Ok(program)
    }

    fn begin(self: Arc<Self>, file: ProgramFile, input: String, grant: Grant) {
        let (container, meter) = (self.clone(), Meter::new(&self.runtime, 0));
        let serial = grant.serial;
        *lock(&self.job) = Some(RunningJob { meter, serial });
        // SAFETY: The closure borrows nothing, and `run` catches the program's panic.
        let task = unsafe { Task::boxed(move || container.run(&file, input)) };
        self.runtime.teams[0].injector.push(task);
        self.allot(grant);
    }

    fn run(&self, file: &ProgramFile, input: String) {
        let (program, input) = (self.load(file), CString::new(input).unwrap_or_default());
        let began = monotonic_time();
        let ending = match program.map(|program| catch(|| program.run(&input))) {
            Ok(Ok(result)) => Ending::Returned(result),
            Ok(Err(payload)) => Ending::Panicked(message(payload)),
            Err(reason) => Ending::NotLoaded(reason),
        };
        if CHANNEL_FD.load(SeqCst) < 0 {
            // SAFETY: `_exit` has no requirements. This is a forked child that has returned from
            // the job, and it has none of the other threads.
            unsafe { libc::_exit(0) };
        }
        let mut running = lock(&self.job);
        if let Some(mut job) = running.take() {
            let report = job.meter.report(&self.runtime);
            self.set_quota(0);
            self.answer(&Notice::Ended {
                began,
                report,
                ending,
            });
        }
    }

    fn set_quota(&self, cores: usize) {
        let runtime = &*self.runtime;
        runtime
            .tokens
            .allot(runtime, runtime.settings.threads, |_| cores);
    }

    fn allot(&self, grant: Grant) {
        let Some(job) = &mut *lock(&self.job) else {
            return;
        };
        let before = job.meter.cores();
        job.meter.set_cores(grant.cores);
        job.serial = grant.serial;
        // This is set first, so that a worker which gives up its core at once says so.
        self.has_surplus.fetch_or(grant.cores < before, SeqCst);
        self.set_quota(grant.cores);
        // Cores that the job was not using are free now, with no worker to tell of it.
        if self.runtime.tokens.running(0).max(grant.cores) < before {
            self.send_status(job, false);
        }
    }

    /// Returns whether there is a job.
    fn end_quantum(&self) -> bool {
        let Some(job) = &mut *lock(&self.job) else {
            return false;
        };
        job.meter.end_quantum(&self.runtime);
        self.send_status(job, false);
        true
    }

    fn send_status(&self, job: &mut RunningJob, has_new_forecast: bool) {
        let running = self.runtime.tokens.running(0);
        self.has_surplus.store(running > job.meter.cores(), SeqCst);
        // If this is lost, the next quantum makes up for it.
        let _ = self.channel.send(&Notice::Status {
            serial: job.serial,
            running,
            report: job.meter.report(&self.runtime),
            has_new_forecast,
        });
    }
}

impl Listener for Container {
    fn forecast_changed(&self, _team: usize) {
        if let Some(job) = &mut *lock(&self.job) {
            // A job with all cores sends its forecast when it loses one.
            if job.meter.cores() < self.runtime.settings.threads || job.meter.has_forecast() {
                self.send_status(job, true);
            }
        }
    }

    fn core_released(&self) {
        if self.has_surplus.load(SeqCst) {
            if let Some(job) = &mut *lock(&self.job) {
                self.send_status(job, false);
            }
        }
    }
}
