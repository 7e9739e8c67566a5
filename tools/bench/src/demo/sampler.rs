// SPDX-License-Identifier: GPL-2.0

//! Watches which CPUs the programs' threads are on, through `/proc`.

use crate::cgroup::Cgroup;
use anyhow::Result;
use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// Reading `/proc` more often would take noticeable CPU time from the programs.
const INTERVAL: Duration = Duration::from_millis(100);

/// Counted from the state, which is the first field after the command's name.
const PROCESSOR_FIELD: usize = 36;

pub struct Sample {
    pub time: Duration,
    /// For each program, the CPUs on which it had a runnable thread.
    pub cpus: [Vec<usize>; 2],
}

/// Samples the threads of two cgroups for as long as `work` takes.
pub fn during<T>(cgroups: [&Cgroup; 2], work: impl FnOnce() -> T) -> Result<(T, Vec<Sample>)> {
    let (alive, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let sampler = scope.spawn(move || -> Result<_> {
            let start = Instant::now();
            let (mut files, mut samples) = (BTreeMap::new(), Vec::new());
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let time = start.elapsed();
                let threads = [cgroups[0].threads()?, cgroups[1].threads()?];
                files.retain(|tid, _| threads.iter().any(|tids| tids.contains(tid)));
                let cpus = threads.map(|tids| {
                    let place = |&tid| runnable_on(&mut files, tid);
                    tids.iter().filter_map(place).collect()
                });
                samples.push(Sample { time, cpus });
            }
            Ok(samples)
        });
        let result = work();
        drop(alive);
        Ok((result, sampler.join().expect("the sampler panicked")?))
    })
}

/// Keeps the file open, since the lookup costs more than the read.
fn runnable_on(files: &mut BTreeMap<u32, File>, tid: u32) -> Option<usize> {
    let file = match files.entry(tid) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            entry.insert(File::open(format!("/proc/{tid}/task/{tid}/stat")).ok()?)
        }
    };
    let mut buffer = [0; 1024];
    let length = file.read_at(&mut buffer, 0).ok()?;
    parse_stat(&String::from_utf8_lossy(&buffer[..length]))
}

fn parse_stat(line: &str) -> Option<usize> {
    let (_, fields) = line.rsplit_once(") ")?;
    let cpu = fields.split(' ').nth(PROCESSOR_FIELD)?.parse().ok()?;
    fields.starts_with('R').then_some(cpu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runnable_thread_is_on_a_cpu() {
        // Field n holds n, and proc(5) gives the processor as field 39.
        let numbers: Vec<String> = (4..=52).map(|field| field.to_string()).collect();
        let line = |state| format!("1 (a) R (b) {state} {}", numbers.join(" "));
        assert_eq!(parse_stat(&line('R')), Some(39));
        assert_eq!(parse_stat(&line('S')), None);
    }
}
