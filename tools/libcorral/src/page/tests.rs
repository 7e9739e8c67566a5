// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A memory file stands in for the device. Offsets are spelled out, since they are ABI.

use super::*;
use crate::{Answer, Beacon, CoreType, Deadline, Reuse};
use std::{
    fs::File,
    os::{
        fd::{FromRawFd, OwnedFd},
        unix::fs::FileExt,
    },
};

fn map(header: [u32; 4]) -> (io::Result<Page>, File) {
    // SAFETY: The name is a C string.
    let fd = check(unsafe { libc::memfd_create(c"page".as_ptr(), 0) }).unwrap();
    // SAFETY: The descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(4096).unwrap();
    write_words(&file, 0, header);
    let device = OwnedFd::from(file.try_clone().unwrap()).into();
    (Page::map(device, 0), file)
}

fn page_with_target(target: u32) -> (Page, File) {
    let (page, file) = map([uapi::CORRAL_PAGE_MAGIC, 1, 60, target]);
    (page.unwrap(), file)
}

fn write_words<const N: usize>(file: &File, offset: u64, words: [u32; N]) {
    let bytes = words.map(u32::to_ne_bytes);
    file.write_all_at(bytes.as_flattened(), offset).unwrap();
}

fn words<const N: usize>(file: &File, offset: u64) -> [u32; N] {
    let mut bytes = [[0; 4]; N];
    file.read_exact_at(bytes.as_flattened_mut(), offset)
        .unwrap();
    bytes.map(u32::from_ne_bytes)
}

#[test]
fn a_foreign_header_is_refused() {
    let magic = uapi::CORRAL_PAGE_MAGIC;
    for header in [[0, 1, 60, 0], [magic, 2, 60, 0], [magic, 1, 1 << 20, 0]] {
        let error = map(header).0.unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EPROTO));
    }
}

#[test]
fn hints_land_in_their_fields() {
    let (page, file) = page_with_target(0);
    assert_eq!(page.thread_target(), None);
    page.set_malleable(true);
    page.set_max_threads(8);
    page.set_desire(5);
    page.set_efficiency(0.5);
    page.set_deadline(Deadline {
        work: Duration::from_nanos(70),
        span: Duration::from_nanos(20),
        period: Duration::MAX,
        longest_period: Duration::from_nanos(90),
        elasticity: 3,
    });
    assert_eq!(words(&file, 64), [1, 8, 5, 32768, 70, 0, 20, 0, !0, !0]);
    assert_eq!(words(&file, 112), [90, 0, 3, 2]);
}

#[test]
fn only_an_answer_to_the_last_demand_counts() {
    let (page, file) = page_with_target(0);
    let answer = |words: [u32; 3]| {
        write_words(&file, 20, words);
        page.deadline_answer()
    };
    assert_eq!(answer([0, 0, 0]), None);
    page.set_deadline(Deadline::default());
    assert_eq!(answer([2, 0, 0]), Some(Answer::Refused));
    page.set_deadline(Deadline::default());
    assert_eq!(answer([2, 7, 0]), None);
    let granted = Answer::Granted(Duration::from_nanos(7));
    assert_eq!(answer([4, 7, 0]), Some(granted));
}

#[test]
fn efficiency_is_clamped() {
    let (page, file) = page_with_target(0);
    for (efficiency, expected) in [(7.0, 65536), (-1.0, 0), (1e-9, 1), (f64::NAN, 0)] {
        page.set_efficiency(efficiency);
        assert_eq!(words(&file, 76), [expected], "{efficiency}");
    }
}

#[test]
fn slots_land_in_their_fields() {
    let (page, file) = page_with_target(0);
    assert!(page.slot(60).is_none());
    let (slot, start) = (page.slot(59).unwrap(), 4096 - 64);
    write_words(&file, start, [2]);
    assert_eq!(slot.core_type(), Some(CoreType::Small));
    slot.set_big_core_priority(200);
    slot.set_cache_ways_limit(3);
    slot.set_bandwidth_limit_mbps(900);
    slot.set_beacon(Some(Beacon {
        reuse: Reuse::Stream,
        footprint_bytes: 4096,
        duration: Duration::from_nanos(77),
    }));
    assert_eq!(words(&file, start + 16), [200, 3, 900, 2, 4096, 0, 77, 0]);
    slot.set_limit_group(6);
    assert_eq!(words(&file, start + 48), [6]);
    slot.set_beacon(None);
    assert_eq!(words(&file, start + 28), [0]);
}

#[test]
fn an_inherited_page_is_inert() {
    let (page, file) = page_with_target(3);
    // SAFETY: The child takes no lock and ends with `_exit`.
    let child = check(unsafe { libc::fork() }).unwrap();
    if child == 0 {
        page.set_desire(9);
        let inert = page.thread_target().is_none() && page.wait(None).is_err();
        // SAFETY: `_exit` has no requirements.
        unsafe { libc::_exit((!inert).into()) };
    }
    let mut status = -1;
    // SAFETY: `status` is valid for writes.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!((status, words(&file, 72)), (0, [0]));
    assert_eq!(page.thread_target(), NonZeroU32::new(3));
}
