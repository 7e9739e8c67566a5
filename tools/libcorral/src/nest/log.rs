// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The file that `CORRAL_BEACON_LOG` names: a line for each run of a nest, for `corralctl fit`.

use super::{
    space::{Affine, Loop, Nest},
    Frame, Site, IS_EXPECTED, IS_TRAINING, REUSES,
};
use crate::unnoticed;
use std::{
    ffi::CStr,
    fmt::Write as _,
    fs::OpenOptions,
    io::Write,
    path::{self, PathBuf},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        LazyLock,
    },
};

/// Shorter runs say little of those that matter, and would fill the disk.
const SHORTEST_NS: u64 = 50_000;

static FILE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    // SAFETY: `getauxval` has no requirements.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    path::absolute(std::env::var_os("CORRAL_BEACON_LOG").filter(|_| !is_privileged)?).ok()
});

pub(super) fn is_wanted() -> bool {
    unnoticed(|| FILE.is_some())
}

pub(super) fn now_ns() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(super) fn write(site: &Site, frame: &Frame, took_ns: u64, loops: &mut [Loop]) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let is_brief = site.flags & IS_TRAINING != 0 && took_ns < SHORTEST_NS;
    let Some(path) = FILE.as_ref().filter(|_| !is_brief) else {
        return;
    };
    unnoticed(|| {
        // Opened each time, since the program may close any descriptor. One write is one whole line.
        let file = OpenOptions::new().append(true).create(true).open(path);
        let written =
            file.and_then(|mut it| it.write_all(line(site, frame, took_ns, loops).as_bytes()));
        if let Some(error) = written.err().filter(|_| !HAS_WARNED.swap(true, Relaxed)) {
            let _ = writeln!(
                std::io::stderr(),
                "corral: cannot write to {path:?}: {error}"
            );
        }
    });
}

fn line(site: &Site, frame: &Frame, took_ns: u64, loops: &mut [Loop]) -> String {
    // SAFETY: The compiler has left a C string there.
    let function = unsafe { CStr::from_ptr(site.function) }.to_string_lossy();
    let name = |flag, with, without| {
        if site.flags & flag != 0 {
            with
        } else {
            without
        }
    };
    let mut line = format!(
        "1 {} {:016x} {:016x} {} {} {} {} {} {took_ns}",
        name(IS_TRAINING, "timed", "fired"),
        site.id,
        site.shape,
        function.replace(|it: char| !it.is_ascii_graphic(), "?"),
        name(REUSES, "reuse", "stream"),
        name(IS_EXPECTED, "expected", "precise"),
        frame.footprint_bytes,
        frame.predicted_ns,
    );
    for (index, own) in site.loops().iter().enumerate() {
        let count = |loops: &[Loop], index| {
            Nest {
                loops,
                accesses: &[],
            }
            .iterations(index)
        };
        // SAFETY: Counters are static.
        let _ = match unsafe { own.counters.as_ref() } {
            None => write!(line, " {:.0}", count(loops, index)),
            Some([entries, iterations]) => {
                let (entries, iterations) = (entries.load(Relaxed), iterations.load(Relaxed));
                let now = iterations.wrapping_sub(loops[index].trips.constant as u64);
                let outer = if index == 0 {
                    1.0
                } else {
                    count(loops, loops[index].parent)
                };
                loops[index].trips = Affine::new(&[(now as f64 / outer.max(1.0) + 0.5) as i64]);
                write!(line, " {now}/{}", iterations / entries.max(1))
            }
        };
    }
    line + "\n"
}
