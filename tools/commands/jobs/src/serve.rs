// SPDX-License-Identifier: GPL-2.0

//! `corral-jobs serve`: starts a server, and accepts clients.

use crate::{
    protocol::ErrorKind,
    session::{self, refuse, Service},
    socket::{self, Socket},
};
use anyhow::{ensure, Context, Result};
use corral_steal::{
    server::{self, Deadlines, Deq, Drep, Equal, Policy, Processes, Server, Shortest},
    Feedback, Settings,
};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::Errno,
};
use std::{
    collections::BTreeMap,
    mem,
    net::Shutdown,
    os::{fd::AsFd, unix::net::UnixStream, unix::process::CommandExt},
    path::PathBuf,
    process::Command,
    sync::{atomic::AtomicBool, Arc, Weak},
    thread,
    time::Duration,
};

const MAX_CLIENTS: usize = 128;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::ValueEnum)]
enum PolicyName {
    /// The job with the least work left goes first, for the lowest mean flow time.
    Shortest,
    /// Each core chooses a job at random.
    Drep,
    /// Even shares, but no more than a job desires.
    Deq,
    /// Even shares.
    Equal,
    /// Jobs with a deadline first; one that cannot be met is refused.
    Deadline,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FeedbackName {
    Saws,
    ASteal,
}

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen.
    socket: PathBuf,
    /// A shared object that clients may run.
    #[arg(required = true, value_name = "NAME=FILE", value_parser = parse_program)]
    programs: Vec<(String, PathBuf)>,
    /// How cores are divided between jobs.
    #[arg(long, value_enum, default_value_t = PolicyName::Shortest)]
    policy: PolicyName,
    /// How a job's desire is worked out.
    #[arg(long, value_enum, default_value_t = FeedbackName::Saws)]
    feedback: FeedbackName,
    /// The most cores to use [default: all, within the CPU quota].
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// How many jobs run at once.
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    containers: u16,
    /// How many more may wait.
    #[arg(long, default_value_t = 1024)]
    queue: u16,
}

fn parse_program(text: &str) -> Result<(String, PathBuf), &'static str> {
    text.split_once('=')
        .filter(|(name, file)| !name.is_empty() && !file.is_empty())
        .map(|(name, file)| (name.into(), file.into()))
        .ok_or("write it as in fib=./fib.so")
}

impl Options {
    fn start(&self) -> Result<Server<Processes>> {
        match self.policy {
            PolicyName::Shortest => self.start_with(Shortest::default()),
            PolicyName::Drep => self.start_with(Drep::default()),
            PolicyName::Deq => self.start_with(Deq),
            PolicyName::Equal => self.start_with(Equal),
            PolicyName::Deadline => self.start_with(Deadlines),
        }
    }

    fn start_with(&self, policy: impl Policy) -> Result<Server<Processes>> {
        let mut programs = BTreeMap::new();
        for (name, file) in &self.programs {
            let is_new = programs.insert(name.clone(), file.clone()).is_none();
            ensure!(is_new, "two programs are called {name}");
        }
        let mut settings = Settings::with_threads(self.threads.map_or(0, usize::from));
        settings.feedback = match self.feedback {
            FeedbackName::Saws => Feedback::Saws,
            FeedbackName::ASteal => Feedback::ASteal,
        };
        let containers = self.containers.into();
        let server = Server::with_processes(settings, containers, policy, &programs, container)?;
        server.limit(|limits| limits.queue = self.queue.into());
        Ok(server)
    }
}

/// The command for a container. It runs this very build, even after an upgrade.
fn container() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("corral-jobs").arg("container");
    command
}

pub fn run_container() -> Result<()> {
    // SAFETY: The operator has named the programs as code to run, and there is no other thread.
    let error = unsafe { server::run_container() };
    Err(error).context("cannot be a container")
}

pub fn run(options: Options) -> Result<()> {
    ensure!(
        cfg!(panic = "unwind"),
        "this build cannot survive a job's panic; build it with make"
    );
    let signals = corral_signals::shutdown_requests()?;
    corral_signals::keep_child_statuses();
    let context = || format!("cannot listen on {}", options.socket.display());
    let socket = socket::bind(&options.socket).with_context(context)?;
    let service = &Service {
        server: options.start()?,
        is_closing: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        // These are weak so that a stream closes when its session ends. The list is pruned only
        // after an accept, which fails for as long as no descriptor is free.
        let mut clients: Vec<Weak<UnixStream>> = Vec::new();
        while let Some(stream) = accept(&socket, &signals) {
            clients.retain(|stream| stream.strong_count() > 0);
            let stream = Arc::new(stream);
            if !socket::is_same_user(&stream) {
                let message = "only the server's own user may connect";
                refuse(&stream, ErrorKind::Forbidden.answer(message));
            } else if clients.len() >= MAX_CLIENTS {
                let message = format!("the server has {MAX_CLIENTS} clients already");
                refuse(&stream, ErrorKind::Busy.answer(message));
            } else {
                clients.push(Arc::downgrade(&stream));
                let owned = stream.clone();
                session::spawn_or_refuse(scope, &stream, move || session::run(service, &owned));
            }
        }
        drop(socket);
        service.close();
        for stream in clients.iter().filter_map(Weak::upgrade) {
            let _ = stream.shutdown(Shutdown::Read);
        }
    });
    Ok(())
}

/// Waits for the next client. Returns `None` once a signal has asked for a shutdown.
fn accept(socket: &Socket, signals: &UnixStream) -> Option<UnixStream> {
    let mut has_warned = false;
    loop {
        let files = [signals.as_fd(), socket.as_fd()];
        let mut fds = files.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let accepted = match poll(&mut fds, None) {
            Err(Errno::INTR) => continue,
            Ok(_) if !fds[0].revents().is_empty() => return None,
            Ok(_) => socket.as_file().accept(),
            Err(error) => Err(error.into()),
        };
        match accepted {
            Ok((stream, _)) => return Some(stream),
            Err(error) => {
                // The process is short of descriptors or memory, which may pass.
                if !mem::replace(&mut has_warned, true) {
                    eprintln!("corral-jobs: cannot accept a client for now: {error}");
                }
                thread::sleep(ACCEPT_RETRY_DELAY);
            }
        }
    }
}
