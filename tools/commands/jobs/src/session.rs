// SPDX-License-Identifier: GPL-2.0

//! One client. A thread reads its requests and another writes the answers, so that no worker ever
//! waits for a client.

use crate::protocol::{self, microseconds, Answer, ErrorKind, JobEnded, Request, Submission, Tag};
use corral_steal::server::{Failure, JobId, Outcome, Program, ProgramError, Refusal, Server};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::CString,
    io::{self, BufRead, BufReader, Read},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    thread::{self, Scope},
    time::{Duration, Instant},
};

/// With this many requests unanswered, no more are read.
const MAX_OPEN_REQUESTS: usize = 4096;
/// A client that reads no answer for this long is disconnected.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a session that has nothing to write checks that the client is still connected.
const CHECK_PERIOD: Duration = Duration::from_millis(50);

pub struct Service {
    pub server: Server,
    pub programs: BTreeMap<String, Program>,
    pub is_closing: AtomicBool,
}

impl Service {
    /// Cancels the queued jobs. Each session ends once its running jobs are answered.
    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
        self.server.cancel_all();
    }
}

/// What the reader and the workers send to the writer.
enum Message {
    Answer(Tag, Answer),
    /// The server has accepted a job, whose answer comes with `Ended`.
    Accepted(JobId),
    Ended(Tag, JobEnded),
    Subscribe(Tag, Duration),
}

/// Sends the client an error, and hangs up.
pub fn refuse(stream: &UnixStream, error: Answer) {
    let _ = protocol::send(stream, error, None);
    let _ = stream.shutdown(Shutdown::Both);
}

/// Starts a thread for a client, or refuses the client if that fails.
pub fn spawn_or_refuse<'scope>(
    scope: &'scope Scope<'scope, '_>,
    stream: &UnixStream,
    work: impl FnOnce() + Send + 'scope,
) {
    if let Err(error) = thread::Builder::new().spawn_scoped(scope, work) {
        let message = format!("cannot start a thread: {error}");
        refuse(stream, ErrorKind::Busy.answer(message));
    }
}

pub fn run(service: &Service, stream: &UnixStream) {
    let (messages, inbox) = mpsc::channel();
    // Bounds the open requests: the reader adds an item for each, and the writer takes it out.
    let (permits, returns) = mpsc::sync_channel(MAX_OPEN_REQUESTS);
    thread::scope(|scope| {
        let read = move || read_requests(service, stream, &messages, &permits);
        spawn_or_refuse(scope, stream, read);
        let mut writer = Writer {
            service,
            stream,
            jobs: BTreeSet::new(),
            subscription: None,
        };
        let _ = writer.run(&inbox, &returns);
        // Either of these ends the reader, which may have submitted more jobs by then.
        drop(returns);
        let _ = stream.shutdown(Shutdown::Both);
        writer.cancel_queued();
        for message in inbox {
            if let Message::Accepted(id) = message {
                service.server.cancel(id);
            }
        }
    });
}

fn read_requests(
    service: &Service,
    stream: &UnixStream,
    messages: &Sender<Message>,
    permits: &SyncSender<()>,
) {
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    loop {
        line.clear();
        let read = (&mut reader)
            .take(protocol::MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line);
        if matches!(read, Ok(0) | Err(_)) || permits.send(()).is_err() {
            return;
        }
        let _ = messages.send(respond(service, &line, messages));
        let is_cut_short = line.len() > protocol::MAX_LINE_BYTES && !line.ends_with(b"\n");
        if is_cut_short && reader.skip_until(b'\n').is_err() {
            return;
        }
    }
}

fn respond(service: &Service, line: &[u8], messages: &Sender<Message>) -> Message {
    let server = &service.server;
    let (tag, request) = protocol::parse(line);
    let answer = match request {
        Err(error) => ErrorKind::Malformed.answer(error),
        Ok(Request::Hello {}) => Answer::Hello {
            version: protocol::VERSION,
            programs: service.programs.keys().cloned().collect(),
        },
        Ok(Request::Snapshot {}) => Answer::snapshot(server.snapshot()),
        Ok(Request::Limit(new)) => Answer::Limits(server.limit(|old| new.apply_to(old)).into()),
        Ok(Request::Subscribe { period_ms }) => match period_ms {
            1..=3_600_000 => return Message::Subscribe(tag, Duration::from_millis(period_ms)),
            _ => ErrorKind::Malformed.answer("period_ms must be from 1 to 3600000"),
        },
        Ok(Request::Submit(job)) => match submit(service, job, tag.clone(), messages.clone()) {
            Ok(id) => return Message::Accepted(id),
            Err(answer) => answer,
        },
    };
    Message::Answer(tag, answer)
}

fn submit(
    service: &Service,
    job: Submission,
    tag: Tag,
    messages: Sender<Message>,
) -> Result<JobId, Answer> {
    let (server, name, needs) = (&service.server, &job.program, job.needs());
    let unknown = || ErrorKind::UnknownProgram.answer(format!("no program is called {name}"));
    let program = *service.programs.get(name).ok_or_else(unknown)?;
    if service.is_closing.load(Relaxed) {
        return Err(ErrorKind::Cancelled.answer(Failure::Cancelled));
    }
    let input = CString::new(job.input);
    let input = input.map_err(|_| ErrorKind::Malformed.answer("the input has a NUL"))?;
    let done = move |outcome: Outcome<_>| {
        let _ = messages.send(Message::Ended(tag, answer_of(outcome)));
    };
    let accepted = server.submit_with(needs, move || program.run(&input), done);
    accepted.map_err(|refusal| match refusal {
        Refusal::QueueFull(_) => ErrorKind::QueueFull.answer(refusal),
        _ => ErrorKind::Refused.answer(refusal),
    })
}

fn answer_of(outcome: Outcome<Result<String, ProgramError>>) -> JobEnded {
    JobEnded {
        job: outcome.id,
        waited_us: microseconds(outcome.waited),
        flow_us: microseconds(outcome.flow),
        result: match outcome.result {
            Ok(Ok(output)) => Answer::Output(output),
            Ok(Err(error)) => ErrorKind::Failed.answer(error),
            Err(error @ Failure::Cancelled) => ErrorKind::Cancelled.answer(error),
            Err(error) => ErrorKind::Panicked.answer(error),
        },
    }
}

struct Writer<'a> {
    service: &'a Service,
    stream: &'a UnixStream,
    /// The unanswered jobs. `Ended` can arrive before `Accepted`, so each toggles the job's id.
    jobs: BTreeSet<JobId>,
    /// The subscription's tag, its period, and when the next snapshot is due.
    subscription: Option<(Tag, Duration, Instant)>,
}

impl Writer<'_> {
    /// Returns once all requests are answered and no more can come, or the client has gone.
    fn run(&mut self, inbox: &Receiver<Message>, permits: &Receiver<()>) -> io::Result<()> {
        self.stream.set_write_timeout(Some(WRITE_TIMEOUT))?;
        while !self.has_hung_up() {
            if self.service.is_closing.load(Relaxed) {
                self.subscription = None;
                self.cancel_queued();
            }
            let pause = self.publish()?.min(CHECK_PERIOD);
            let message = match inbox.recv_timeout(pause) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) if self.subscription.is_none() => break,
                Err(RecvTimeoutError::Disconnected) => {
                    thread::sleep(pause);
                    continue;
                }
            };
            match message {
                Message::Accepted(id) => {
                    self.toggle(id);
                    continue;
                }
                Message::Ended(tag, answer) => {
                    self.toggle(answer.job);
                    protocol::send(self.stream, answer, tag)?;
                }
                Message::Answer(tag, answer) => protocol::send(self.stream, answer, tag)?,
                Message::Subscribe(tag, period) => {
                    self.subscription = Some((tag, period, Instant::now()))
                }
            }
            let _ = permits.try_recv();
        }
        Ok(())
    }

    fn toggle(&mut self, id: JobId) {
        if !self.jobs.remove(&id) {
            self.jobs.insert(id);
        }
    }

    fn cancel_queued(&mut self) {
        for id in std::mem::take(&mut self.jobs).into_iter().rev() {
            self.service.server.cancel(id);
        }
    }

    /// Writes a snapshot if one is due, and returns the time until the next.
    fn publish(&mut self) -> io::Result<Duration> {
        let Some((tag, period, due)) = &mut self.subscription else {
            return Ok(Duration::MAX);
        };
        let now = Instant::now();
        if now < *due {
            return Ok(*due - now);
        }
        *due = now + *period;
        let snapshot = Answer::snapshot(self.service.server.snapshot());
        protocol::send(self.stream, snapshot, tag.clone())?;
        Ok(*period)
    }

    /// A client that has only shut down its writing still waits for answers.
    fn has_hung_up(&self) -> bool {
        let mut fds = [PollFd::new(self.stream, PollFlags::empty())];
        poll(&mut fds, Some(&Timespec::default())).is_ok()
            && fds[0].revents().contains(PollFlags::HUP)
    }
}
