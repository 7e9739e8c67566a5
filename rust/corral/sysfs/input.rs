// SPDX-License-Identifier: GPL-2.0

//! Reads what the operator writes, or says what is wrong with it.

use crate::{
    error::{error_msg, MsgResult, Quoted},
    framework::Subject,
    membership::{Action, PathRule},
};
use corral_policy::{
    parameters::{parse_number, Kind, ValueError},
    Cpu, CpuListError, CpuSet,
};
use kernel::prelude::*;
use kernel_ext::sysfs::MAX_BYTES;

fn check_length(bytes: &[u8]) -> MsgResult {
    if bytes.len() > MAX_BYTES {
        let error = error_msg!(E2BIG, "the value is longer than {MAX_BYTES} bytes");
        return Err(error);
    }
    Ok(())
}

/// A value of several lines. It is safe to print on a terminal.
pub(super) fn lines(bytes: &[u8]) -> MsgResult<&str> {
    check_length(bytes)?;
    let is_printable =
        |line: &str| !line.contains(|letter: char| letter.is_control() && letter != '\t');
    match core::str::from_utf8(bytes) {
        Ok(text) if text.lines().all(is_printable) => Ok(text),
        _ => Err(error_msg!(EINVAL, "the value is not lines of UTF-8 text")),
    }
}

/// The value without the blanks around it. It is safe to print on a terminal.
pub(super) fn text(bytes: &[u8]) -> MsgResult<&str> {
    check_length(bytes)?;
    let text = core::str::from_utf8(bytes.trim_ascii()).ok();
    let text = text.filter(|text| !text.contains(char::is_control));
    text.ok_or_else(|| error_msg!(EINVAL, "the value is not one line of UTF-8 text"))
}

pub(super) fn value(text: &str, kind: Kind) -> MsgResult<u64> {
    kind.parse(text).map_err(|error| {
        let errno = match error {
            ValueError::Malformed => EINVAL,
            ValueError::OutOfRange => ERANGE,
        };
        error_msg!(errno, "{} is not {kind}", Quoted(text))
    })
}

/// A CPU list, or `None` for `auto`.
pub(super) fn cpus(text: &str) -> MsgResult<Option<CpuSet>> {
    cpu_list(text, "auto")
}

/// The same, or the empty set for `none`.
pub(super) fn cpus_or_none(text: &str) -> MsgResult<Option<CpuSet>> {
    match text {
        "none" => Ok(Some(CpuSet::EMPTY)),
        _ => cpu_list(text, "auto, none"),
    }
}

fn cpu_list(text: &str, words: &str) -> MsgResult<Option<CpuSet>> {
    let quoted = Quoted(text);
    let limit = Cpu::LIMIT;
    let error = match CpuSet::parse(text) {
        _ if text == "auto" => return Ok(None),
        Ok(cpus) if !cpus.is_empty() => return Ok(Some(cpus)),
        Err(CpuListError::TooLarge) => {
            error_msg!(ERANGE, "{quoted} names a CPU that is not below {limit}")
        }
        _ => error_msg!(
            EINVAL,
            "{quoted} is neither {words} nor a CPU list such as 0-3,8"
        ),
    };
    Err(error)
}

/// Reads a line of `rules` that names a cgroup, such as `attach /a`. `None` for any other text.
pub(super) fn path_rule(text: &str) -> MsgResult<Option<(Action, PathRule)>> {
    let (word, path) = text.split_once(' ').unwrap_or_default();
    match Action::ALL.into_iter().find(|action| action.name() == word) {
        Some(action) if path.starts_with('/') => Ok(Some((action, PathRule::parse(path)?))),
        _ => Ok(None),
    }
}

pub(super) fn subject(text: &str) -> MsgResult<Subject> {
    let quoted = Quoted(text);
    match parse_number(text).map(i32::try_from) {
        _ if text.starts_with('/') => Ok(Subject::Path(PathRule::parse(text)?)),
        Some(Ok(pid @ 1..)) => Ok(Subject::Pid(pid)),
        Some(_) => Err(error_msg!(ERANGE, "{quoted} is out of range for a pid")),
        None => Err(error_msg!(
            EINVAL,
            "{quoted} is neither a pid nor a cgroup path starting with /"
        )),
    }
}
