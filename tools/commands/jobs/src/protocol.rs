// SPDX-License-Identifier: GPL-2.0

//! Requests and answers: one JSON object a line.
//!
//! The fields of a request are also the arguments of the command that sends it.

use anyhow::{ensure, Result};
use corral_steal::{
    server::{self, JobId, Needs},
    Deadline,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

pub const VERSION: u32 = 1;
pub const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_TAG_BYTES: usize = 256;
const MAX_MESSAGE_CHARS: usize = 2048;

/// Any value that a client puts in a request, to recognise the answer by.
pub type Tag = Option<Value>;

#[derive(Deserialize, Serialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Hello {},
    Submit(Submission),
    Cancel { job: JobId },
    Limit(Limits),
    Snapshot {},
    Subscribe { period_ms: u64 },
}

#[derive(clap::Args, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The name that the program was registered under.
    pub program: String,
    /// The text that it is given.
    #[arg(default_value = "", allow_hyphen_values = true)]
    #[serde(default)]
    pub input: String,
    /// The most cache ways that the job may fill.
    #[arg(long)]
    cache_ways: Option<u32>,
    /// The most memory bandwidth that it may use.
    #[arg(long)]
    bandwidth_mbps: Option<u32>,
    /// Print the job's id to standard error as soon as it is accepted.
    #[arg(long)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub announce: bool,
    #[arg(skip)]
    deadline: Option<Demand>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Demand {
    work_us: u64,
    span_us: u64,
    within_us: u64,
}

/// In a request, `None` leaves a limit as it is. In an answer, it means that there is none.
#[derive(clap::Args, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// The cores of all jobs together; 0 is no limit.
    #[arg(long)]
    cores: Option<usize>,
    /// Their cache ways; 0 is no limit.
    #[arg(long)]
    cache_ways: Option<u32>,
    /// Their memory bandwidth; 0 is no limit.
    #[arg(long)]
    bandwidth_mbps: Option<u32>,
    /// How many jobs may wait.
    #[arg(long)]
    queue: Option<u16>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Limits(Limits),
    Snapshot(Box<Snapshot>),
    Output(String),
    Accepted(JobId),
    Cancelling(JobId),
    #[serde(untagged)]
    Hello {
        version: u32,
        programs: Vec<String>,
    },
    #[serde(untagged)]
    Error {
        error: ErrorKind,
        message: String,
    },
}

/// The answer to an accepted job.
#[derive(Serialize)]
pub struct JobEnded {
    pub job: JobId,
    pub waited_us: u64,
    pub flow_us: u64,
    /// After a crash, the exit status, or 128 plus `signal`, as a shell has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<i32>,
    /// An `Output` or an `Error`.
    #[serde(flatten)]
    pub result: Answer,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Malformed,
    UnknownProgram,
    UnknownJob,
    QueueFull,
    Refused,
    Failed,
    Panicked,
    Crashed,
    NotStarted,
    Cancelled,
    Forbidden,
    Busy,
}

#[derive(Serialize)]
pub struct Snapshot {
    uptime_us: u64,
    cores: usize,
    limits: Limits,
    running: Vec<RunningJob>,
    queued: usize,
    taken: u64,
    completed: u64,
    panicked: u64,
    crashed: u64,
    cancelled: u64,
    refused: u64,
    working_us: u64,
    stealing_us: u64,
    flow_us: Option<FlowTimes>,
}

#[derive(Serialize)]
struct RunningJob {
    job: JobId,
    cores: usize,
    desire: usize,
    working_us: u64,
    stealing_us: u64,
}

#[derive(Serialize)]
struct FlowTimes {
    mean: u64,
    min: u64,
    p50: u64,
    p95: u64,
    p99: u64,
    max: u64,
}

impl Submission {
    pub fn needs(&self) -> Needs {
        Needs {
            cache_ways: self.cache_ways.filter(|&ways| ways != 0),
            bandwidth_mbps: self.bandwidth_mbps.filter(|&mbps| mbps != 0),
            deadline: self.deadline.map(|demand| Deadline {
                work: Duration::from_micros(demand.work_us),
                span: Duration::from_micros(demand.span_us),
                period: Duration::from_micros(demand.within_us),
                ..Deadline::default()
            }),
        }
    }
}

impl Limits {
    pub fn apply_to(&self, limits: &mut server::Limits) {
        fn set<T: Copy + Default + PartialEq>(limit: &mut Option<T>, change: Option<T>) {
            *limit = change.or(*limit).filter(|&value| value != T::default());
        }
        set(&mut limits.cores, self.cores);
        set(&mut limits.cache_ways, self.cache_ways);
        set(&mut limits.bandwidth_mbps, self.bandwidth_mbps);
        limits.queue = self.queue.map_or(limits.queue, usize::from);
    }
}

impl From<server::Limits> for Limits {
    fn from(limits: server::Limits) -> Self {
        Self {
            cores: limits.cores,
            cache_ways: limits.cache_ways,
            bandwidth_mbps: limits.bandwidth_mbps,
            queue: limits.queue.try_into().ok(),
        }
    }
}

impl ErrorKind {
    /// Cuts the message short: it may quote a request, and many answers can wait for one client.
    pub fn answer(self, message: impl Display) -> Answer {
        let message = String::from_iter(message.to_string().chars().take(MAX_MESSAGE_CHARS));
        Answer::Error {
            error: self,
            message,
        }
    }
}

impl Answer {
    pub fn snapshot(snapshot: server::Snapshot) -> Self {
        let running = snapshot.jobs.iter().map(|job| RunningJob {
            job: job.id,
            cores: job.cores,
            desire: job.desire,
            working_us: microseconds(job.working),
            stealing_us: microseconds(job.stealing),
        });
        Self::Snapshot(Box::new(Snapshot {
            uptime_us: microseconds(snapshot.uptime),
            cores: snapshot.cores,
            limits: snapshot.limits.into(),
            running: running.collect(),
            queued: snapshot.queued,
            taken: snapshot.taken,
            completed: snapshot.completed,
            panicked: snapshot.panicked,
            crashed: snapshot.crashed,
            cancelled: snapshot.cancelled,
            refused: snapshot.refused,
            working_us: microseconds(snapshot.working),
            stealing_us: microseconds(snapshot.stealing),
            flow_us: snapshot.flows.map(|flows| FlowTimes {
                mean: microseconds(flows.mean),
                min: microseconds(flows.min),
                p50: microseconds(flows.p50),
                p95: microseconds(flows.p95),
                p99: microseconds(flows.p99),
                max: microseconds(flows.max),
            }),
        }))
    }
}

pub fn microseconds(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Returns the tag that the answer must carry, even if the rest is malformed.
pub fn parse(line: &[u8]) -> (Tag, Result<Request>) {
    let mut tag = None;
    let mut parse = || {
        let fits = line.len() <= MAX_LINE_BYTES;
        ensure!(fits, "a request has at most {MAX_LINE_BYTES} bytes");
        let mut object: serde_json::Map<_, _> = serde_json::from_slice(line)?;
        if let Some(value) = object.remove("tag") {
            let fits = value.to_string().len() <= MAX_TAG_BYTES;
            ensure!(fits, "a tag has at most {MAX_TAG_BYTES} bytes");
            tag = Some(value);
        }
        Ok(serde_json::from_value(object.into())?)
    };
    let request = parse();
    (tag, request)
}

/// Writes a request or an answer as one line.
pub fn send(mut stream: impl Write, body: impl Serialize, tag: Tag) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<T> {
        #[serde(flatten)]
        body: T,
        #[serde(skip_serializing_if = "Option::is_none")]
        tag: Tag,
    }
    stream.write_all((serde_json::to_string(&Line { body, tag })? + "\n").as_bytes())
}
