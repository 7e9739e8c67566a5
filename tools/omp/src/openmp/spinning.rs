// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Switches a library between its default wait policy, which spins first, and sleeping at once.
//!
//! Both libraries read `OMP_WAIT_POLICY` only when they start. libomp has a function to change its
//! effect later. libgomp has none, so its two counts of spins are found by their default values.

use crate::loader::Object;
use std::{
    cell::Cell,
    env,
    ffi::c_int,
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// libgomp's default counts of spins: with more threads than CPUs, and otherwise.
const GNU_COUNTS: [u64; 2] = [100, 300_000];
const GNU_SETTINGS: &[&str] = &["GOMP_SPINCOUNT"];
const LLVM_SETTINGS: &[&str] = &["KMP_BLOCKTIME", "KMP_LIBRARY"];

type GetBlocktime = extern "C" fn() -> c_int;
type SetBlocktime = extern "C" fn(c_int);

thread_local! {
    /// libomp's setting for this thread's teams, while it has been replaced by 0.
    static BLOCKTIME: Cell<Option<c_int>> = const { Cell::new(None) };
}

/// Sets how the threads of one library wait.
pub(crate) enum SpinControl {
    /// The address of the two counts.
    Gnu(usize),
    Llvm(GetBlocktime, SetBlocktime),
}

impl SpinControl {
    /// `None` if the user has chosen a policy, or `library` is not as expected.
    pub(super) fn find(library: &Object<'_>, is_llvm: bool) -> Option<Self> {
        let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let own = if is_llvm { LLVM_SETTINGS } else { GNU_SETTINGS };
        if ["OMP_WAIT_POLICY"].iter().chain(own).any(is_set) {
            return None;
        } else if !is_llvm {
            return library.only_variables_with(GNU_COUNTS).map(Self::Gnu);
        }
        let get = library.function(b"kmp_get_blocktime")?;
        let set = library.function(b"kmp_set_blocktime")?;
        // SAFETY: These are the signatures in libomp's `omp.h`.
        Some(unsafe {
            Self::Llvm(
                mem::transmute::<usize, GetBlocktime>(get),
                mem::transmute::<usize, SetBlocktime>(set),
            )
        })
    }

    /// Whether any thread can change it, even for a team that is running.
    pub(crate) fn is_global(&self) -> bool {
        matches!(self, Self::Gnu(_))
    }

    /// Sets the policy. Unless that [`Self::is_global`], it holds for the caller's later teams.
    ///
    /// # Safety
    ///
    /// The library must stay loaded during the call.
    #[inline]
    pub(crate) unsafe fn allow(&self, may_spin: bool) {
        match *self {
            Self::Gnu(address) => {
                // SAFETY: The counts are aligned words of the library's data, which it only reads
                // once it has started. A waiter that reads an old count uses the old policy once.
                let counts = unsafe { &*(address as *const [AtomicU64; 2]) };
                if (counts[1].load(Relaxed) != 0) != may_spin {
                    for (count, default) in counts.iter().zip(GNU_COUNTS) {
                        count.store(if may_spin { default } else { 0 }, Relaxed);
                    }
                }
            }
            Self::Llvm(get, set) => match (may_spin, BLOCKTIME.get()) {
                (false, None) => {
                    BLOCKTIME.set(Some(get()));
                    set(0);
                }
                (true, Some(own)) => {
                    BLOCKTIME.set(None);
                    // The program may have set another meanwhile.
                    if get() == 0 {
                        set(own);
                    }
                }
                _ => {}
            },
        }
    }
}
