// SPDX-License-Identifier: GPL-2.0

//! Requests and answers: one JSON object a line.

use corral_steal::{
    server::{Job, Limits, Needs, Snapshot},
    Deadline,
};
use serde::Deserialize;
use serde_json::{json, Value};
use std::{fmt::Display, time::Duration};

pub const VERSION: u32 = 1;
pub const MAX_LINE_BYTES: usize = 64 << 10;
const MAX_TAG_BYTES: usize = 256;
const MAX_MESSAGE_CHARS: usize = 2048;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Hello {},
    Submit(Submission),
    Limit(Change),
    Snapshot {},
    Subscribe { period_ms: u64 },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub program: String,
    #[serde(default)]
    pub input: String,
    cache_ways: Option<u32>,
    bandwidth_mbps: Option<u32>,
    deadline: Option<Demand>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
struct Demand {
    work_us: u64,
    span_us: u64,
    within_us: u64,
}

/// What is left out stays as it is, and 0 lifts a limit other than that of the queue.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    cores: Option<usize>,
    cache_ways: Option<u32>,
    bandwidth_mbps: Option<u32>,
    queue: Option<u16>,
}

impl Submission {
    pub fn needs(&self) -> Needs {
        Needs {
            cache_ways: self.cache_ways.filter(|&it| it != 0),
            bandwidth_mbps: self.bandwidth_mbps.filter(|&it| it != 0),
            deadline: self.deadline.map(|it| Deadline {
                work: Duration::from_micros(it.work_us),
                span: Duration::from_micros(it.span_us),
                period: Duration::from_micros(it.within_us),
                ..Deadline::default()
            }),
        }
    }
}

impl Change {
    pub fn apply(&self, limits: &mut Limits) {
        fn set<T: Copy + Default + PartialEq>(limit: &mut Option<T>, change: Option<T>) {
            *limit = change.or(*limit).filter(|&it| it != T::default());
        }
        set(&mut limits.cores, self.cores);
        set(&mut limits.cache_ways, self.cache_ways);
        set(&mut limits.bandwidth_mbps, self.bandwidth_mbps);
        limits.queue = self.queue.map_or(limits.queue, usize::from);
    }
}

/// Returns the tag that the answer must carry, even if the rest is malformed.
pub fn parse(line: &[u8]) -> (Option<Value>, Result<Request, String>) {
    let mut object = match serde_json::from_slice::<serde_json::Map<_, _>>(line) {
        Ok(object) => object,
        Err(error) => return (None, Err(error.to_string())),
    };
    let tag = object.remove("tag");
    if tag
        .as_ref()
        .is_some_and(|it| it.to_string().len() > MAX_TAG_BYTES)
    {
        return (
            None,
            Err(format!("a tag has at most {MAX_TAG_BYTES} bytes")),
        );
    }
    (
        tag,
        serde_json::from_value(object.into()).map_err(|it| it.to_string()),
    )
}

pub fn failure(kind: &str, message: impl Display) -> Value {
    // It may quote a request, and many answers can wait for one client.
    let message = String::from_iter(message.to_string().chars().take(MAX_MESSAGE_CHARS));
    json!({"error": kind, "message": message})
}

pub fn microseconds(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

pub fn limits(limits: &Limits) -> Value {
    json!({
        "cores": limits.cores,
        "cache_ways": limits.cache_ways,
        "bandwidth_mbps": limits.bandwidth_mbps,
        "queue": limits.queue,
    })
}

pub fn snapshot(snapshot: &Snapshot) -> Value {
    let job = |job: &Job| {
        json!({
            "job": job.id,
            "cores": job.cores,
            "desire": job.desire,
            "working_us": microseconds(job.working),
            "stealing_us": microseconds(job.stealing),
        })
    };
    json!({"snapshot": {
        "uptime_us": microseconds(snapshot.uptime),
        "cores": snapshot.cores,
        "limits": limits(&snapshot.limits),
        "running": Value::from_iter(snapshot.jobs.iter().map(job)),
        "queued": snapshot.queued,
        "taken": snapshot.taken,
        "completed": snapshot.completed,
        "panicked": snapshot.panicked,
        "cancelled": snapshot.cancelled,
        "refused": snapshot.refused,
        "working_us": microseconds(snapshot.working),
        "stealing_us": microseconds(snapshot.stealing),
        "flow_us": snapshot.flows.map(|it| json!({
            "mean": microseconds(it.mean),
            "min": microseconds(it.min),
            "p50": microseconds(it.p50),
            "p95": microseconds(it.p95),
            "p99": microseconds(it.p99),
            "max": microseconds(it.max),
        })),
    }})
}
