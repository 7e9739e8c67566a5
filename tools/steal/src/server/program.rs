// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Jobs from shared objects: loading one, and being one.

use super::job::message;
use crate::{
    cancel::forbid_unwinding,
    host::{self, Host},
    task::catch,
};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::{
    error::Error,
    ffi::{c_char, c_int, CStr, CString},
    fmt, io, mem,
    path::{self, Path},
    str,
};

const OUTPUT_BYTES: usize = 16 << 10;
/// The status with which a job in Rust reports a panic.
const PANICKED: c_int = c_int::MIN;

type Entry = unsafe extern "C" fn(*const c_char, *mut c_char, usize) -> c_int;

/// A shared object that defines `corral_job`. It is never unloaded.
#[derive(Clone, Copy, Debug)]
pub struct Program(Entry);

/// Why a [`Program`] gave no output.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub struct ProgramError {
    /// What it returned, or 1 if that was 0 but its output is not UTF-8.
    pub status: i32,
    /// What it wrote.
    pub reason: String,
}

impl fmt::Display for ProgramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, reason } = self;
        write!(f, "the job failed with status {status}: {reason}")
    }
}

impl Error for ProgramError {}

impl Program {
    /// Loads the object at `path`, which is not searched for.
    ///
    /// # Safety
    ///
    /// Its code becomes part of this process, and must keep to `corral_steal.h`.
    pub unsafe fn load(path: &Path) -> io::Result<Self> {
        // SAFETY: The caller trusts the object. The types are those of the header and of `host`.
        unsafe {
            let library = Library::open(Some(path::absolute(path)?), RTLD_NOW | RTLD_LOCAL);
            let library = library.map_err(io::Error::other)?;
            let entry = library.get::<Entry>(b"corral_job\0");
            let entry = *entry.map_err(io::Error::other)?;
            // An object that spawns nothing need not have the library at all.
            let adopt =
                library.get::<unsafe extern "C" fn(*const Host) -> bool>(b"corral_steal_adopt\0");
            if adopt.is_ok_and(|adopt| !adopt(&host::OWN)) {
                return Err(io::Error::other("it was built for a newer server"));
            }
            mem::forget(library);
            Ok(Self(entry))
        }
    }

    /// Runs the program. In a job, its tasks run on the job's cores. A panic in it resumes here.
    ///
    /// Such a job cannot be stopped, and its crash ends this process. See [`super::Processes`].
    pub fn run(&self, input: &CStr) -> Result<String, ProgramError> {
        forbid_unwinding();
        let mut output = vec![0u8; OUTPUT_BYTES];
        // SAFETY: The object is still loaded, and `output` has the stated size.
        let status = unsafe { (self.0)(input.as_ptr(), output.as_mut_ptr().cast(), OUTPUT_BYTES) };
        let bytes = output.split(|&byte| byte == 0).next().unwrap_or_default();
        let (status, text) = match str::from_utf8(bytes) {
            Ok(text) => (status, text.into()),
            Err(_) if status == 0 => (
                1,
                format!("the output is not UTF-8: {}", bytes.escape_ascii()),
            ),
            Err(_) => (status, bytes.escape_ascii().to_string()),
        };
        match status {
            0 => Ok(text),
            PANICKED => std::panic::resume_unwind(Box::new(text)),
            _ => Err(ProgramError {
                status,
                reason: text,
            }),
        }
    }
}

/// Makes a `cdylib` a job of `corral-jobs`, from a `fn(&str) -> Result<String, String>`.
#[macro_export]
macro_rules! export_job {
    ($job:path) => {
        /// # Safety
        ///
        /// `input` must be a C string, and `output` have room for `size` bytes.
        #[no_mangle]
        pub unsafe extern "C" fn corral_job(
            input: *const ::std::ffi::c_char,
            output: *mut ::std::ffi::c_char,
            size: usize,
        ) -> ::std::ffi::c_int {
            // SAFETY: That is this function's own requirement.
            unsafe { $crate::server::run_exported($job, input, output, size) }
        }
    };
}

/// # Safety
///
/// `input` must be a C string, and `output` have room for `size` bytes.
pub unsafe fn run_exported(
    job: fn(&str) -> Result<String, String>,
    input: *const c_char,
    output: *mut c_char,
    size: usize,
) -> c_int {
    // SAFETY: That is this function's own requirement.
    let input = unsafe { CStr::from_ptr(input) }.to_str();
    let outcome = catch(|| {
        if !cfg!(panic = "unwind") {
            return Err("it was built with panic=abort, so it cannot report a panic".into());
        }
        job(input.map_err(|_| "the input is not UTF-8")?)
    });
    let (status, text) = match outcome {
        Ok(Ok(text)) if text.len() >= size => (1, format!("the output has {size} bytes or more")),
        Ok(Ok(text)) if text.contains('\0') => (1, "the output has a NUL".into()),
        Ok(Ok(text)) => (0, text),
        Ok(Err(reason)) => (1, reason),
        Err(payload) => (PANICKED, message(payload)),
    };
    let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
    // SAFETY: `snprintf` writes at most `size` bytes, and the format takes one C string.
    unsafe { libc::snprintf(output, size, c"%s".as_ptr(), text.as_ptr()) };
    status
}
