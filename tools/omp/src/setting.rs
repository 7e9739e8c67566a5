// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Whether the user has asked for AID.

use crate::link;
use corral::aid::{Setting, VARIABLE};
use std::{
    env,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

/// A request for a chunk costs up to a microsecond or two in a large team.
const SHORT: Duration = Duration::from_micros(20);

/// Each request reads the clock, which on some machines costs far more than the rest of it.
const SHORT_IN_CLOCK_READS: u32 = 30;

/// How AID runs in this process.
pub(crate) struct Aid {
    pub(crate) setting: Setting,
    /// `OMP_SCHEDULE` names the static schedule, so the program has not chosen it.
    pub(crate) static_is_the_default: bool,
    /// A chunk that takes less is not worth the call.
    pub(crate) short_ns: u64,
}

impl Aid {
    /// What the environment asks for. Neither a second thread nor a forked child complains again.
    pub(crate) fn from_environment() -> Option<Self> {
        static HAS_COMPLAINED: AtomicBool = AtomicBool::new(false);
        let text = env::var_os(VARIABLE).filter(|text| !text.is_empty())?;
        let complain = |reason: &&str| {
            let line = format!("libcorral_omp.so: ignoring {VARIABLE}={text:?}: {reason}\n");
            if !HAS_COMPLAINED.swap(true, Relaxed) {
                // The program may have closed its standard error.
                let _ = io::stderr().write_all(line.as_bytes());
            }
        };
        let setting = text.to_string_lossy().parse().inspect_err(complain).ok()?;
        let schedule = env::var("OMP_SCHEDULE").unwrap_or_default();
        Some(Self {
            setting,
            static_is_the_default: schedule.to_ascii_lowercase().contains("static"),
            short_ns: SHORT.max(clock_cost() * SHORT_IN_CLOCK_READS).as_nanos() as u64,
        })
    }
}

/// The least of a few tries, since any one may be interrupted.
fn clock_cost() -> Duration {
    let one_try = |_| {
        let before = link::now();
        link::now().saturating_sub(before)
    };
    (0..8).map(one_try).min().unwrap_or_default()
}
