// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the real OpenMP library.
//!
//! Usually it is simply the next one. But Python loads its extensions with `RTLD_LOCAL`, and each
//! may bring a copy of its own. A region must then go to the copy that its code is linked with:
//! that is the one it will ask for its thread number.

use super::{
    abi::{Symbol, NAMES},
    scope::{Object, Scope},
};
use crate::unnoticed::unnoticed;
use std::{
    ffi::{c_int, c_uint, c_void, CStr},
    iter, mem,
    ops::Range,
    process,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::SeqCst},
};

/// One OpenMP library, as some of the program's code sees it.
pub(super) struct Runtime {
    /// The code that is linked with this library.
    callers: Range<usize>,
    /// Found all at once: a worker that called `dlsym` could wait for its master's `dlopen`.
    entry_points: [Option<NonNull<c_void>>; NAMES.len()],
    get_level: extern "C" fn() -> c_int,
    get_thread_num: extern "C" fn() -> c_int,
    get_num_threads: extern "C" fn() -> c_int,
    get_schedule: extern "C" fn(&mut c_uint, &mut c_int),
    /// LLVM's library has the same entry points but other inner workings, and is left alone.
    pub(super) is_gnu: bool,
    next: AtomicPtr<Runtime>,
}

/// The head of a list that only grows, at its end, and is never freed.
static KNOWN: AtomicPtr<Runtime> = AtomicPtr::new(ptr::null_mut());

fn follow(link: &AtomicPtr<Runtime>) -> Option<&'static Runtime> {
    // SAFETY: A link is null or points to a runtime that is never freed.
    unsafe { link.load(SeqCst).as_ref() }
}

/// What the dynamic loader does about an undefined symbol, which it would be without the preload.
#[cold]
fn missing(what: &str) -> ! {
    eprintln!("libcorral_omp.so: the program calls {what}, but no loaded library has it");
    process::exit(127)
}

impl Runtime {
    /// The library that the code at `address` is linked with.
    #[inline]
    pub(super) fn of(address: usize) -> &'static Self {
        iter::successors(follow(&KNOWN), |runtime| follow(&runtime.next))
            .find(|runtime| runtime.callers.contains(&address))
            .unwrap_or_else(|| Self::discover(address))
    }

    /// The library for a loop outside any region. It is the same at every call.
    #[inline]
    pub(super) fn first() -> &'static Self {
        follow(&KNOWN).unwrap_or_else(Self::discover_first)
    }

    #[cold]
    fn discover_first() -> &'static Self {
        let found = Self::discover(0);
        follow(&KNOWN).unwrap_or(found)
    }

    #[cold]
    fn discover(address: usize) -> &'static Self {
        let new = unnoticed(|| {
            let runtime = Self::load(Scope::NEXT, 0..usize::MAX)
                .or_else(|| Self::load_local(address))
                .unwrap_or_else(|| missing("OpenMP"));
            Box::into_raw(Box::new(runtime))
        });
        let mut link = &KNOWN;
        while let Err(taken) = link.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst) {
            // SAFETY: The link was not null, and no runtime is ever freed.
            link = unsafe { &(*taken).next };
        }
        // SAFETY: The box is never freed.
        unsafe { &*new }
    }

    fn load_local(address: usize) -> Option<Self> {
        let objects = Object::all();
        let caller = objects
            .iter()
            .find(|object| object.addresses.contains(&address));
        let callers = caller.map_or(address..address + 1, |caller| caller.addresses.clone());
        // Generated code, or a library that leaves the linking to its loader, takes any copy.
        (caller.into_iter().chain(&objects))
            .find_map(|object| Self::load(object.scope()?, callers.clone()))
    }

    fn load(scope: Scope, callers: Range<usize>) -> Option<Self> {
        // Some libraries have stubs of the `omp_*` functions and nothing else.
        scope.find(c"GOMP_barrier")?;
        let query = |name| {
            // SAFETY: It is called only with functions that the standard declares `int f(void)`.
            Some(unsafe {
                mem::transmute::<NonNull<c_void>, extern "C" fn() -> c_int>(scope.find(name)?)
            })
        };
        let get_schedule = scope.find(c"omp_get_schedule")?;
        Some(Self {
            callers,
            entry_points: NAMES
                .map(|name| scope.find(CStr::from_bytes_with_nul(name.as_bytes()).ok()?)),
            get_level: query(c"omp_get_level")?,
            get_thread_num: query(c"omp_get_thread_num")?,
            get_num_threads: query(c"omp_get_num_threads")?,
            // SAFETY: This is the signature that the standard gives it.
            get_schedule: unsafe {
                mem::transmute::<NonNull<c_void>, extern "C" fn(&mut c_uint, &mut c_int)>(
                    get_schedule,
                )
            },
            is_gnu: scope.find(c"__kmpc_fork_call").is_none(),
            next: AtomicPtr::default(),
        })
    }

    #[inline]
    pub(super) fn entry_point(&self, symbol: Symbol) -> NonNull<c_void> {
        self.entry_points[symbol as usize]
            .unwrap_or_else(|| missing(NAMES[symbol as usize].trim_end_matches('\0')))
    }

    /// How many regions enclose the caller.
    pub(super) fn level(&self) -> c_int {
        (self.get_level)()
    }

    pub(super) fn is_master(&self) -> bool {
        (self.get_thread_num)() == 0
    }

    pub(super) fn team_size(&self) -> u32 {
        (self.get_num_threads)() as u32
    }

    /// The `omp_sched_t` and the chunk size that `schedule(runtime)` stands for.
    pub(super) fn schedule(&self) -> (c_uint, c_int) {
        let (mut kind, mut chunk) = (0, 0);
        (self.get_schedule)(&mut kind, &mut chunk);
        (kind, chunk)
    }
}
