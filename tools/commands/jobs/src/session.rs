// SPDX-License-Identifier: GPL-2.0

//! One client. A thread reads its requests and another writes the answers, so that no worker ever
//! waits for a client.

use crate::protocol::{self, failure, microseconds, Request, Submission, MAX_LINE_BYTES};
use corral_steal::server::{Failure, JobId, Outcome, Program, ProgramError, Refusal, Server};
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use serde_json::{json, Value};
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::CString,
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

/// With this many requests unanswered, no more are read.
const MAX_OPEN_REQUESTS: usize = 4096;
/// A client that takes no answer for this long has vanished.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a session that has nothing to write looks whether the client is still there.
const CHECK_PERIOD: Duration = Duration::from_millis(50);

pub struct Service {
    pub server: Server,
    pub programs: BTreeMap<String, Program>,
    pub is_closing: AtomicBool,
}

impl Service {
    /// Cancels the queued jobs, and has every session end when the others are answered.
    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
        self.server.cancel_all();
    }
}

enum Message {
    /// The last word on a request.
    Answer(Value),
    Taken(JobId),
    Ended(JobId, Value),
    Subscribe(Option<Value>, Duration),
}

fn tagged(mut answer: Value, tag: Option<Value>) -> Value {
    if let Some(tag) = tag {
        answer["tag"] = tag;
    }
    answer
}

/// Says why, and hangs up.
pub fn refuse(mut stream: &UnixStream, kind: &str, message: impl std::fmt::Display) {
    let _ = stream.write_all(format!("{}\n", failure(kind, message)).as_bytes());
    let _ = stream.shutdown(Shutdown::Both);
}

pub fn run(service: &Service, stream: &UnixStream) {
    let ((messages, inbox), (permits, returns)) =
        (mpsc::channel(), mpsc::sync_channel(MAX_OPEN_REQUESTS));
    thread::scope(|scope| {
        let read = move || read_requests(service, stream, &messages, &permits);
        if let Err(error) = thread::Builder::new().spawn_scoped(scope, read) {
            refuse(stream, "busy", format!("cannot start a thread: {error}"));
            return;
        }
        let mut writer = Writer {
            service,
            stream,
            jobs: BTreeSet::new(),
            subscription: None,
        };
        let _ = writer.run(&inbox, &returns);
        // The reader ends at either, and may have submitted more by then.
        drop(returns);
        let _ = stream.shutdown(Shutdown::Both);
        writer.cancel_queued();
        for message in inbox {
            if let Message::Taken(id) = message {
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
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut line);
        if matches!(read, Ok(0) | Err(_)) || permits.send(()).is_err() {
            return;
        }
        if line.len() > MAX_LINE_BYTES {
            let answer = failure(
                "malformed",
                format!("a request has at most {MAX_LINE_BYTES} bytes"),
            );
            let _ = messages.send(Message::Answer(answer));
            if line.last() != Some(&b'\n') && reader.skip_until(b'\n').is_err() {
                return;
            }
        } else {
            let _ = messages.send(respond(service, &line, messages));
        }
    }
}

fn respond(service: &Service, line: &[u8], messages: &Sender<Message>) -> Message {
    let (tag, request) = protocol::parse(line);
    let answer = match request {
        Err(error) => failure("malformed", error),
        Ok(Request::Hello {}) => json!({
            "version": protocol::VERSION,
            "programs": Value::from_iter(service.programs.keys().cloned()),
        }),
        Ok(Request::Snapshot {}) => protocol::snapshot(&service.server.snapshot()),
        Ok(Request::Limit(change)) => {
            json!({"limits": protocol::limits(&service.server.limit(|it| change.apply(it)))})
        }
        Ok(Request::Subscribe {
            period_ms: period_ms @ 1..=3_600_000,
        }) => {
            return Message::Subscribe(tag, Duration::from_millis(period_ms));
        }
        Ok(Request::Subscribe { .. }) => {
            failure("malformed", "period_ms must be from 1 to 3600000")
        }
        Ok(Request::Submit(job)) => match submit(service, job, tag.clone(), messages.clone()) {
            Ok(id) => return Message::Taken(id),
            Err(answer) => answer,
        },
    };
    Message::Answer(tagged(answer, tag))
}

fn submit(
    service: &Service,
    job: Submission,
    tag: Option<Value>,
    messages: Sender<Message>,
) -> Result<JobId, Value> {
    let program = service.programs.get(&job.program).copied();
    let program = program.ok_or_else(|| {
        failure(
            "unknown_program",
            format!("no program is called {}", job.program),
        )
    })?;
    if service.is_closing.load(Relaxed) {
        return Err(failure("cancelled", Failure::Cancelled));
    }
    let needs = job.needs();
    let input = CString::new(job.input).map_err(|_| failure("malformed", "the input has a NUL"))?;
    let done = move |outcome: Outcome<_>| {
        let _ = messages.send(Message::Ended(outcome.id, tagged(report(outcome), tag)));
    };
    let taken = service
        .server
        .submit_with(needs, move || program.run(&input), done);
    taken.map_err(|refusal| match refusal {
        Refusal::QueueFull(_) => failure("queue_full", refusal),
        _ => failure("refused", refusal),
    })
}

fn report(outcome: Outcome<Result<String, ProgramError>>) -> Value {
    let mut answer = match outcome.result {
        Ok(Ok(output)) => json!({ "output": output }),
        Ok(Err(error)) => failure("failed", error),
        Err(error @ Failure::Cancelled) => failure("cancelled", error),
        Err(error) => failure("panicked", error),
    };
    answer["job"] = outcome.id.into();
    answer["waited_us"] = microseconds(outcome.waited).into();
    answer["flow_us"] = microseconds(outcome.flow).into();
    answer
}

struct Writer<'a> {
    service: &'a Service,
    stream: &'a UnixStream,
    /// A job's end can be heard of before it is heard to be taken. Either toggles its id here.
    jobs: BTreeSet<JobId>,
    /// Its tag, its period, and when it is next due.
    subscription: Option<(Option<Value>, Duration, Instant)>,
}

impl Writer<'_> {
    /// Ends when there is nothing more to say, or nobody to say it to.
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
                Message::Taken(id) => {
                    self.toggle(id);
                    continue;
                }
                Message::Ended(id, answer) => {
                    self.toggle(id);
                    self.write(&answer)?;
                }
                Message::Answer(answer) => self.write(&answer)?,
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
        let (tag, period) = (tag.clone(), *period);
        self.write(&tagged(
            protocol::snapshot(&self.service.server.snapshot()),
            tag,
        ))?;
        Ok(period)
    }

    fn write(&mut self, answer: &Value) -> io::Result<()> {
        self.stream.write_all(format!("{answer}\n").as_bytes())
    }

    /// A client that has only shut down its writing still waits for answers.
    fn has_hung_up(&self) -> bool {
        let mut fds = [PollFd::new(self.stream, PollFlags::empty())];
        poll(&mut fds, Some(&Timespec::default())).is_ok()
            && fds[0].revents().contains(PollFlags::HUP)
    }
}
