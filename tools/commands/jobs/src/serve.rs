// SPDX-License-Identifier: GPL-2.0

//! `corral-jobs serve`: loads the programs, and accepts clients.

use crate::{
    session::{self, refuse, Service},
    socket::{self, Socket},
};
use anyhow::{ensure, Context, Result};
use corral_steal::{
    server::{Deadlines, Deq, Drep, Equal, Program, Server},
    Feedback, Settings,
};
use rustix::{
    event::{poll, PollFd, PollFlags},
    io::Errno,
};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::{
    collections::BTreeMap,
    mem,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::{atomic::AtomicBool, Arc, Weak},
    thread,
    time::Duration,
};

const MAX_CLIENTS: usize = 128;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Policy {
    /// Each core chooses a job at random, for a low mean flow time.
    Drep,
    /// Even shares, but no more than a job desires.
    Deq,
    /// Even shares.
    Equal,
    /// Jobs with a deadline first; one that cannot be met is refused.
    Deadline,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Desire {
    Saws,
    ASteal,
}

#[derive(clap::Args)]
pub struct Options {
    /// Where to listen.
    socket: PathBuf,
    /// A shared object that clients may run. Its code runs inside the server.
    #[arg(required = true, value_name = "NAME=FILE", value_parser = parse_program)]
    programs: Vec<(String, PathBuf)>,
    /// How cores are divided between jobs.
    #[arg(long, value_enum, default_value_t = Policy::Drep)]
    policy: Policy,
    /// How a job's desire is worked out.
    #[arg(long, value_enum, default_value_t = Desire::Saws)]
    feedback: Desire,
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
    match text.split_once('=') {
        Some((name, file)) if !name.is_empty() && !file.is_empty() => {
            Ok((name.into(), file.into()))
        }
        _ => Err("write it as in fib=./fib.so"),
    }
}

impl Options {
    fn load(&self) -> Result<BTreeMap<String, Program>> {
        let mut programs = BTreeMap::new();
        for (name, file) in &self.programs {
            // SAFETY: The operator has named it.
            let program = unsafe { Program::load(file) };
            let program = program.with_context(|| format!("cannot load {name}"))?;
            ensure!(
                programs.insert(name.clone(), program).is_none(),
                "two programs are called {name}"
            );
        }
        Ok(programs)
    }

    fn start(&self) -> Result<Server> {
        let mut settings = Settings::with_threads(self.threads.map_or(0, usize::from));
        settings.feedback = match self.feedback {
            Desire::Saws => Feedback::Saws,
            Desire::ASteal => Feedback::ASteal,
        };
        let containers = self.containers.into();
        let server = match self.policy {
            Policy::Drep => Server::new(settings, containers, Drep::default()),
            Policy::Deq => Server::new(settings, containers, Deq),
            Policy::Equal => Server::new(settings, containers, Equal),
            Policy::Deadline => Server::new(settings, containers, Deadlines),
        }?;
        server.limit(|limits| limits.queue = self.queue.into());
        Ok(server)
    }
}

/// Becomes readable at the first signal. A second one ends the process at once.
fn signals() -> Result<UnixStream> {
    let ((reader, writer), has_come) = (UnixStream::pair()?, Arc::new(AtomicBool::new(false)));
    for signal in corral_signals::catchable(&[SIGINT, SIGTERM]) {
        signal_hook::flag::register_conditional_shutdown(signal, 1, has_come.clone())?;
        signal_hook::flag::register(signal, has_come.clone())?;
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

pub fn run(options: Options) -> Result<()> {
    ensure!(
        cfg!(panic = "unwind"),
        "this build cannot survive a job's panic; build it with make"
    );
    let (signals, socket) = (signals()?, Socket::bind(&options.socket)?);
    let service = &Service {
        programs: options.load()?,
        server: options.start()?,
        is_closing: AtomicBool::new(false),
    };
    thread::scope(|scope| {
        // Only its session keeps a stream open. If this list did, descriptors that had run out
        // would never come back, since it is pruned only after a client is accepted.
        let mut clients: Vec<Weak<UnixStream>> = Vec::new();
        while let Some(stream) = accept(&socket, &signals) {
            clients.retain(|stream| stream.strong_count() > 0);
            let stream = Arc::new(stream);
            let own = stream.clone();
            if !socket::is_owner(&stream) {
                refuse(
                    &stream,
                    "forbidden",
                    "only the server's own user may connect",
                );
            } else if clients.len() >= MAX_CLIENTS {
                refuse(
                    &stream,
                    "busy",
                    format!("the server has {MAX_CLIENTS} clients already"),
                );
            } else {
                let serve = move || session::run(service, &own);
                match thread::Builder::new().spawn_scoped(scope, serve) {
                    Ok(_) => clients.push(Arc::downgrade(&stream)),
                    Err(error) => {
                        refuse(&stream, "busy", format!("cannot start a thread: {error}"))
                    }
                }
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

/// `None` after a signal.
fn accept(socket: &Socket, signals: &UnixStream) -> Option<UnixStream> {
    let mut has_complained = false;
    loop {
        let mut fds = [
            PollFd::new(signals, PollFlags::IN),
            PollFd::new(&socket.listener, PollFlags::IN),
        ];
        let accepted = match poll(&mut fds, None) {
            Err(Errno::INTR) => continue,
            Ok(_) if !fds[0].revents().is_empty() => return None,
            Ok(_) => socket.listener.accept(),
            Err(error) => Err(error.into()),
        };
        match accepted {
            Ok((stream, _)) => return Some(stream),
            Err(error) => {
                // Descriptors or memory are short, which may pass.
                if !mem::replace(&mut has_complained, true) {
                    eprintln!("corral-jobs: cannot accept a client for now: {error}");
                }
                thread::sleep(ACCEPT_RETRY);
            }
        }
    }
}
