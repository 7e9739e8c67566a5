// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Fork-join parallelism that holds only the cores it can use.
//!
//! ```
//! use corral_steal::{join, prelude::*};
//!
//! fn fib(n: u64) -> u64 {
//!     if n < 2 {
//!         return n;
//!     }
//!     let (a, b) = join(|| fib(n - 1), || fib(n - 2));
//!     a + b
//! }
//!
//! let sum: u64 = (0..20).into_par_iter().map(|n| fib(n as u64)).sum();
//! assert_eq!(sum, 10_945);
//! ```
//!
//! Under `corral_elastic` a [`Pool`] tells the kernel how many cores it desires, and follows the
//! thread target. Without the module it is a pool of fixed size. A [`server::Server`] runs many
//! jobs in one runtime. `Documentation/runtimes/stealing.rst` is the manual.

#![warn(missing_docs)]

mod account;
mod cancel;
mod capi;
mod core_tokens;
mod deque;
mod group;
mod host;
pub mod iter;
mod join;
mod latch;
mod monitor;
mod pool;
mod progress;
mod runtime;
mod scope;
pub mod server;
mod settings;
mod task;
mod worker;

pub use corral::{Answer, Deadline};
pub use corral_algorithms::desire::Feedback;
pub use join::{boundary, join};
pub use pool::{current_num_threads, Pool};
pub use scope::{scope, Scope};
pub use settings::{Preemption, Settings};

/// The traits of the parallel loops.
pub mod prelude {
    pub use crate::iter::{IntoParallelIterator, ParallelSlice};
}

/// The primitives that `core_tokens` and `deque` use. `tests/loom.rs` substitutes loom's.
mod sync {
    pub(crate) use std::sync::{atomic, Condvar, Mutex, MutexGuard};

    /// The same as `fence(SeqCst)`. For that Rust 1.85 emits an `mfence`, which also waits for
    /// device memory, and takes several times as long as a locked instruction.
    #[inline]
    pub(crate) fn full_fence() {
        // SAFETY: The stack pointer is valid, and the word at it keeps its value.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("lock or dword ptr [rsp], 0", options(nostack));
        }
        #[cfg(not(target_arch = "x86_64"))]
        atomic::fence(atomic::Ordering::SeqCst);
    }
}

/// Locks and ignores poisoning, since a user's panic never unwinds through a lock.
fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poison| poison.into_inner())
}
