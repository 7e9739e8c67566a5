// SPDX-License-Identifier: GPL-2.0

//! One client. A thread reads its requests and another writes the answers, so that no worker ever
//! waits for a client.

use crate::protocol::{self, microseconds, Answer, ErrorKind, JobEnded, Request, Submission, Tag};
use corral_steal::server::{Failure, JobId, Outcome, Processes, ProgramError, Refusal, Server};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufRead, BufReader, Read},
    net::Shutdown,
    os::unix::{net::UnixStream, process::ExitStatusExt},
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
    pub server: Server<Processes>,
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
    /// The server has accepted a job, whose answer comes with `Ended`. If the client has asked to be
    /// told, this has the request's tag.
    Accepted(JobId, Option<Tag>),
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
            early: BTreeMap::new(),
            subscription: None,
        };
        let _ = writer.run(&inbox, &returns);
        // Either of these ends the reader, which may have submitted more jobs by then.
        drop(returns);
        let _ = stream.shutdown(Shutdown::Both);
        // The newest go first, so that none takes over the container of a cancelled one.
        for &id in writer.jobs.iter().rev() {
            service.server.cancel(id);
        }
        for message in inbox {
            if let Message::Accepted(id, _) = message {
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
            programs: server.programs().map(String::from).collect(),
        },
        Ok(Request::Snapshot {}) => Answer::snapshot(server.snapshot()),
        Ok(Request::Limit(new)) => Answer::Limits(server.limit(|old| new.apply_to(old)).into()),
        Ok(Request::Subscribe { period_ms }) => match period_ms {
            1..=3_600_000 => return Message::Subscribe(tag, Duration::from_millis(period_ms)),
            _ => ErrorKind::Malformed.answer("period_ms must be from 1 to 3600000"),
        },
        Ok(Request::Submit(job)) => match submit(service, &job, tag.clone(), messages.clone()) {
            Ok(id) => return Message::Accepted(id, job.announce.then_some(tag)),
            Err(answer) => answer,
        },
        Ok(Request::Cancel { job }) if server.cancel(job) => Answer::Cancelling(job),
        Ok(Request::Cancel { job }) => {
            ErrorKind::UnknownJob.answer(format!("job {job} is neither queued nor running"))
        }
    };
    Message::Answer(tag, answer)
}

fn submit(
    service: &Service,
    job: &Submission,
    tag: Tag,
    messages: Sender<Message>,
) -> Result<JobId, Answer> {
    if service.is_closing.load(Relaxed) {
        return Err(ErrorKind::Cancelled.answer(Failure::Cancelled));
    }
    let done = move |outcome: Outcome<_>| {
        let _ = messages.send(Message::Ended(tag, answer_of(outcome)));
    };
    let accepted = service
        .server
        .run_with(job.needs(), &job.program, &job.input, done);
    accepted.map_err(|refusal| match refusal {
        Refusal::QueueFull(_) => ErrorKind::QueueFull.answer(refusal),
        Refusal::UnknownProgram(_) => ErrorKind::UnknownProgram.answer(refusal),
        Refusal::Input(_) => ErrorKind::Malformed.answer(refusal),
        _ => ErrorKind::Refused.answer(refusal),
    })
}

fn answer_of(outcome: Outcome<Result<String, ProgramError>>) -> JobEnded {
    let (code, signal) = match &outcome.result {
        Err(Failure::Crashed(status)) => (status.code(), status.signal()),
        _ => (None, None),
    };
    JobEnded {
        job: outcome.id,
        waited_us: microseconds(outcome.waited),
        flow_us: microseconds(outcome.flow),
        status: code.or(signal.map(|signal| 128 + signal)),
        signal,
        result: match outcome.result {
            Ok(Ok(output)) => Answer::Output(output),
            Ok(Err(error)) => ErrorKind::Failed.answer(error),
            Err(error @ (Failure::Cancelled | Failure::Stopped)) => {
                ErrorKind::Cancelled.answer(error)
            }
            Err(error @ Failure::Crashed(_)) => ErrorKind::Crashed.answer(error),
            Err(error @ Failure::NotStarted(_)) => ErrorKind::NotStarted.answer(error),
            Err(error) => ErrorKind::Panicked.answer(error),
        },
    }
}

struct Writer<'a> {
    service: &'a Service,
    stream: &'a UnixStream,
    /// The jobs that are accepted and have not ended.
    jobs: BTreeSet<JobId>,
    /// The answers of the jobs whose `Ended` has overtaken their `Accepted`.
    early: BTreeMap<JobId, (Tag, JobEnded)>,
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
                // The reader may have queued a job just as the server began to close.
                self.service.server.cancel_all();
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
                Message::Accepted(id, announcement) => {
                    self.jobs.insert(id);
                    if let Some(tag) = announcement {
                        protocol::send(self.stream, Answer::Accepted(id), tag)?;
                    }
                    let Some((tag, answer)) = self.early.remove(&id) else {
                        continue;
                    };
                    self.jobs.remove(&id);
                    protocol::send(self.stream, answer, tag)?;
                }
                Message::Ended(tag, answer) => {
                    if !self.jobs.remove(&answer.job) {
                        self.early.insert(answer.job, (tag, answer));
                        continue;
                    }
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
