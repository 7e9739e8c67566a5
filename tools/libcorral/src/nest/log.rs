// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The file that `CORRAL_BEACON_LOG` names: a line for each run of a nest, for `corralctl fit`.
//!
//! Nothing here allocates or takes a lock, since a nest may be part of an allocator or of a signal
//! handler.

use super::{
    footprint,
    space::{Access, Affine, Loop, Nest, MAX_LOOPS},
    Frame, Site, IS_EXPECTED, IS_TRAINING, REUSES,
};
use crate::{
    mapping,
    sys::{self, preserve_errno},
};
use std::{
    ffi::{c_char, CStr},
    fs::File,
    io::{self, Cursor, Write},
    ptr,
    sync::atomic::{
        AtomicBool, AtomicPtr,
        Ordering::{Acquire, Relaxed},
    },
};

/// Shorter training runs say little about the long ones that matter, and would fill the disk.
const MIN_TRAINING_NS: u64 = 50_000;

/// A function's name is cut to this, so that a line with the most loops fits in its buffer.
const MAX_NAME_BYTES: usize = 512;
const MAX_LINE_BYTES: usize = 2048;

/// A C string. Any path that is cut to fit here is too long for the kernel, which then says so.
type PathBuffer = [u8; libc::PATH_MAX as usize + 1];

extern "C" {
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

/// `value` as an absolute path, since the program may change its directory later.
fn absolute(value: &[u8]) -> PathBuffer {
    let mut path = [0; size_of::<PathBuffer>()];
    let mut unused = &mut path[..libc::PATH_MAX as usize];
    if value.first().is_some_and(|&first| first != b'/') {
        // The C library's `getcwd` can allocate.
        // SAFETY: The kernel writes at most `unused.len()` bytes.
        let length = unsafe { libc::syscall(libc::SYS_getcwd, unused.as_mut_ptr(), unused.len()) };
        if let Ok(length @ 1..) = usize::try_from(length) {
            unused[length - 1] = b'/';
            unused = &mut unused[length..];
        }
    }
    let _ = unused.write_all(value);
    path
}

static PATH: AtomicPtr<PathBuffer> = AtomicPtr::new(ptr::null_mut());

/// Apart from its caller, so that a program without a log does not touch the stack for the buffer.
#[cold]
#[inline(never)]
fn publish_path(value: &[u8]) {
    let _ = preserve_errno(|| mapping::publish(&PATH, ptr::null_mut(), absolute(value)));
}

/// The variable is read once, at the first beacon.
pub(super) fn path() -> Option<&'static CStr> {
    static IS_UNSET: AtomicBool = AtomicBool::new(false);
    if PATH.load(Acquire).is_null() && !IS_UNSET.load(Relaxed) {
        // SAFETY: The name is a C string, and so is the result unless it is null.
        let value = unsafe {
            let value = secure_getenv(c"CORRAL_BEACON_LOG".as_ptr());
            (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes())
        };
        match value {
            None | Some([]) => IS_UNSET.store(true, Relaxed),
            Some(value) => publish_path(value),
        }
    }
    // SAFETY: A buffer that was ever published is never freed.
    let buffer = unsafe { PATH.load(Acquire).as_ref() }?;
    CStr::from_bytes_until_nul(buffer).ok()
}

pub(super) fn write(
    site: &Site,
    frame: &Frame,
    took_ns: u64,
    loops: &mut [Loop],
    accesses: &[Access],
) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    let is_brief = site.flags & IS_TRAINING != 0 && took_ns < MIN_TRAINING_NS;
    let (Some(path), false) = (path(), is_brief) else {
        return;
    };
    preserve_errno(|| {
        let mut line = Cursor::new([0; MAX_LINE_BYTES]);
        let written = format_line(&mut line, site, frame, took_ns, loops, accesses)
            .and_then(|()| append(path, &line.get_ref()[..line.position() as usize]));
        let Err(error) = written else { return };
        if !HAS_WARNED.swap(true, Relaxed) {
            line.set_position(0);
            // The error's own text would be allocated.
            let _ = writeln!(line, "corral: cannot write to {path:?}: {}", error.kind());
            let (text, length) = (line.get_ref().as_ptr(), line.position() as usize);
            // SAFETY: The buffer has at least `length` bytes.
            unsafe { libc::write(libc::STDERR_FILENO, text.cast(), length) };
        }
    });
}

/// Opens the file each time, since the program may close any descriptor. One write is one line.
fn append(path: &CStr, line: &[u8]) -> io::Result<()> {
    let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT | libc::O_CLOEXEC;
    File::from(sys::open(path, flags)?).write_all(line)
}

fn format_line(
    line: &mut impl Write,
    site: &Site,
    frame: &Frame,
    took_ns: u64,
    loops: &mut [Loop],
    accesses: &[Access],
) -> io::Result<()> {
    // SAFETY: The compiler has left a C string there.
    let function = unsafe { CStr::from_ptr(site.function) }.to_bytes();
    let has = |flag| site.flags & flag != 0;
    let name = |flag, with, without| if has(flag) { with } else { without };
    let counts = count_iterations(site, loops);
    let bytes = if has(IS_TRAINING) {
        footprint::bytes(&Nest { loops, accesses }) as u64
    } else {
        frame.footprint_bytes
    };
    let kind = name(IS_TRAINING, "timed", "fired");
    write!(line, "1 {kind} {:016x} {:016x} ", site.id, site.shape)?;
    for &byte in function.iter().take(MAX_NAME_BYTES) {
        line.write_all(&[if byte.is_ascii_graphic() { byte } else { b'?' }])?;
    }
    write!(
        line,
        " {} {} {bytes} {} {took_ns}",
        name(REUSES, "reuse", "stream"),
        name(IS_EXPECTED, "expected", "precise"),
        frame.predicted_ns,
    )?;
    for (iterations, mean_trips) in &counts[..loops.len()] {
        write!(line, " {iterations}")?;
        mean_trips.map_or(Ok(()), |trips| write!(line, "/{trips}"))?;
    }
    writeln!(line)
}

/// The iterations of each loop in this run and, if it has counters, its mean trip count in all runs.
/// The trip count of such a loop in `loops` becomes its mean in this run.
fn count_iterations(site: &Site, loops: &mut [Loop]) -> [(u64, Option<u64>); MAX_LOOPS] {
    let (mut counts, accesses) = ([(0, None); MAX_LOOPS], &[]);
    for (index, loop_site) in site.loops().iter().enumerate() {
        let count = |index| Nest { loops, accesses }.iterations(index);
        // SAFETY: Counters are static.
        let Some([entries, iterations]) = (unsafe { loop_site.counters.as_ref() }) else {
            counts[index].0 = (count(index) + 0.5) as u64;
            continue;
        };
        let (entries, iterations) = (entries.load(Relaxed), iterations.load(Relaxed));
        let now = iterations.wrapping_sub(loops[index].trips.constant as u64);
        let outer = if index == 0 {
            1.0
        } else {
            count(loops[index].parent)
        };
        loops[index].trips = Affine::new(&[(now as f64 / outer.max(1.0) + 0.5) as i64]);
        counts[index] = (now, Some(iterations / entries.max(1)));
    }
    counts
}
