// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The system calls that the copy may make. Any other raises `SIGSYS`, and so ends it.

use libc::{c_long, sock_filter, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use std::{mem::offset_of, os::fd::RawFd};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// These touch nothing but the caller's own state.
const ALLOWED: [c_long; 12] = [
    libc::SYS_brk,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_clock_gettime,
    libc::SYS_gettimeofday,
    libc::SYS_time,
    libc::SYS_getcpu,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_sched_yield,
    libc::SYS_rt_sigreturn,
    libc::SYS_exit_group,
];

/// A call, the index of an argument, and the only value that its lower 32 bits may have.
type Limited = (c_long, usize, i32);

const LIMITED: usize = 3;
const LENGTH: usize = 4 + 2 * ALLOWED.len() + 5 * LIMITED + 1;

fn instruction(code: u32, k: u32, skip_unless: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_unless,
        k,
    }
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

/// Skips `count` instructions unless the word is `value`.
fn expect(value: u32, count: u8) -> sock_filter {
    instruction(BPF_JMP | BPF_JEQ | BPF_K, value, count)
}

/// The filter stays for the life of the process. Only `counters` can be read.
pub(super) fn install(counters: RawFd) -> Option<()> {
    let wake = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    let limited: [Limited; LIMITED] = [
        (libc::SYS_read, 0, counters),
        (libc::SYS_mmap, 3, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS),
        (libc::SYS_futex, 1, wake),
    ];
    let [allow, trap] = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRAP]
        .map(|action| instruction(BPF_RET | BPF_K, action, 0));
    let start = [
        load(offset_of!(libc::seccomp_data, arch)),
        sock_filter {
            jt: 1,
            ..expect(AUDIT_ARCH_X86_64, 0)
        },
        trap,
        load(offset_of!(libc::seccomp_data, nr)),
    ];
    let always = ALLOWED.map(|call| [expect(call as u32, 1), allow]);
    let limited = limited.map(|(call, position, value)| {
        let argument = load(offset_of!(libc::seccomp_data, args) + 8 * position);
        let (is_call, has_value) = (expect(call as u32, 4), expect(value as u32, 1));
        [is_call, argument, has_value, allow, trap]
    });

    let mut program = [trap; LENGTH];
    let parts = [&start, always.as_flattened(), limited.as_flattened()];
    for (place, instruction) in program.iter_mut().zip(parts.into_iter().flatten()) {
        *place = *instruction;
    }
    let program = libc::sock_fprog {
        len: LENGTH as u16,
        filter: program.as_mut_ptr(),
    };
    let mode = libc::SECCOMP_MODE_FILTER as usize;
    // SAFETY: `program` describes an array that outlives the call.
    let is_installed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, mode, &program) == 0
    };
    is_installed.then_some(())
}
