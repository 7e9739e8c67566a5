// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the real OpenMP library.
//!
//! Usually it is simply the next one. But Python loads its extensions with `RTLD_LOCAL`, and each
//! may bring a copy of its own. A region must then go to the copy that its code is linked with:
//! that is the one it will ask for its thread number.

use super::{
    scope::{Object, Scope},
    setters,
};
use corral::unnoticed;
use std::{
    ffi::{c_int, c_uint, c_void, CStr},
    iter, mem,
    ops::Range,
    process,
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, Ordering::SeqCst},
};

/// Functions that the preload does not have, and by which it knows a library.
const GNU_MARK: &CStr = c"GOMP_barrier";
const LLVM_MARK: &CStr = c"__kmpc_barrier";

type Query = extern "C" fn() -> c_int;
type GetSchedule = extern "C" fn(&mut c_uint, &mut c_int);

/// The libraries that have one compiler's entry points.
pub(crate) struct Family {
    pub(super) is_llvm: bool,
    /// The entry points that the preload takes over, each with its NUL.
    names: &'static [&'static str],
    /// The head of a list that only grows, at its end, and is never freed.
    known: AtomicPtr<Runtime>,
}

/// One OpenMP library, as some of the program's code sees it.
pub(crate) struct Runtime {
    pub(super) family: &'static Family,
    /// False for GCC's entry points in LLVM's library. They work otherwise, and are left alone.
    pub(super) is_native: bool,
    /// The code that is linked with this library.
    callers: Range<usize>,
    /// Found all at once: a worker that called `dlsym` could wait for its master's `dlopen`.
    entry_points: Box<[Option<NonNull<c_void>>]>,
    pub(super) setters: [Option<NonNull<c_void>>; setters::NAMES.len()],
    get_level: Query,
    get_thread_num: Query,
    get_num_threads: Query,
    get_max_threads: Query,
    get_cancellation: Option<Query>,
    get_schedule: GetSchedule,
    next: AtomicPtr<Runtime>,
}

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

impl Family {
    pub(crate) const fn gnu(names: &'static [&'static str]) -> Self {
        Self {
            is_llvm: false,
            names,
            known: AtomicPtr::new(ptr::null_mut()),
        }
    }

    pub(crate) const fn llvm(names: &'static [&'static str]) -> Self {
        Self {
            is_llvm: true,
            ..Self::gnu(names)
        }
    }

    /// The library that the code at `address` is linked with.
    #[inline]
    pub(crate) fn of(&'static self, address: usize) -> &'static Runtime {
        self.find(address).unwrap_or_else(|| missing("OpenMP"))
    }

    /// The same, if there is any.
    #[inline]
    pub(super) fn find(&'static self, address: usize) -> Option<&'static Runtime> {
        iter::successors(follow(&self.known), |runtime| follow(&runtime.next))
            .find(|runtime| runtime.callers.contains(&address))
            .or_else(|| self.discover(address))
    }

    /// The library that all code is linked with, if that is known.
    pub(super) fn sole(&'static self) -> Option<&'static Runtime> {
        follow(&self.known).filter(|runtime| runtime.callers == (0..usize::MAX))
    }

    /// The library for a loop outside any region. It is the same at every call.
    #[inline]
    pub(super) fn first(&'static self) -> &'static Runtime {
        follow(&self.known).unwrap_or_else(|| {
            let found = self.of(0);
            follow(&self.known).unwrap_or(found)
        })
    }

    #[cold]
    fn discover(&'static self, address: usize) -> Option<&'static Runtime> {
        let new = unnoticed(|| {
            let objects = Object::all();
            let runtime = (self.load(Scope::NEXT, 0..usize::MAX, &objects))
                .or_else(|| self.load_local(address, &objects))?;
            Some(Box::into_raw(Box::new(runtime)))
        })?;
        let mut link = &self.known;
        while let Err(taken) = link.compare_exchange(ptr::null_mut(), new, SeqCst, SeqCst) {
            // SAFETY: The link was not null, and no runtime is ever freed.
            link = unsafe { &(*taken).next };
        }
        // SAFETY: The box is never freed.
        Some(unsafe { &*new })
    }

    fn load_local(&'static self, address: usize, objects: &[Object]) -> Option<Runtime> {
        let caller = Object::containing(objects, address);
        let callers = caller.map_or(address..address + 1, |caller| caller.addresses.clone());
        // Generated code, or a library that leaves the linking to its loader, takes any copy.
        (caller.into_iter().chain(objects))
            .find_map(|object| self.load(object.scope()?, callers.clone(), objects))
    }

    fn load(&'static self, scope: Scope, callers: Range<usize>, all: &[Object]) -> Option<Runtime> {
        // Some libraries have stubs of the `omp_*` functions and nothing else.
        let mark = scope.find(if self.is_llvm { LLVM_MARK } else { GNU_MARK })?;
        // With both kinds of library in the scope, a query must reach the one that runs the team.
        let own = Object::containing(all, mark.as_ptr() as usize)?.scope()?;
        // SAFETY: It is called only with functions that the standard declares `int f(void)`.
        let query = |name| Some(unsafe { mem::transmute::<NonNull<_>, Query>(own.find(name)?) });
        let find = |name: &str| scope.find(CStr::from_bytes_with_nul(name.as_bytes()).ok()?);
        let get_schedule = own.find(c"omp_get_schedule")?;
        Some(Runtime {
            family: self,
            is_native: self.is_llvm || scope.find(LLVM_MARK).is_none(),
            callers,
            entry_points: self.names.iter().copied().map(find).collect(),
            setters: setters::NAMES.map(find),
            get_level: query(c"omp_get_level")?,
            get_thread_num: query(c"omp_get_thread_num")?,
            get_num_threads: query(c"omp_get_num_threads")?,
            get_max_threads: query(c"omp_get_max_threads")?,
            get_cancellation: query(c"omp_get_cancellation"),
            // SAFETY: This is the signature that the standard gives it.
            get_schedule: unsafe { mem::transmute::<NonNull<c_void>, GetSchedule>(get_schedule) },
            next: AtomicPtr::default(),
        })
    }
}

impl Runtime {
    /// The library's own function for the family's name at `index`.
    #[inline]
    pub(crate) fn entry_point(&self, index: usize) -> NonNull<c_void> {
        self.entry_points[index]
            .unwrap_or_else(|| missing(self.family.names[index].trim_end_matches('\0')))
    }

    /// How many regions enclose the caller.
    pub(crate) fn level(&self) -> c_int {
        (self.get_level)()
    }

    pub(super) fn thread_number(&self) -> u32 {
        (self.get_thread_num)() as u32
    }

    pub(super) fn team_size(&self) -> u32 {
        (self.get_num_threads)() as u32
    }

    /// The size of a team that no clause names.
    pub(super) fn max_threads(&self) -> u32 {
        (self.get_max_threads)() as u32
    }

    /// libomp skips iterations of the next loop once it has cancelled a monotonic dynamic one, so
    /// its dynamic loops must then stay as they are, and cannot park.
    pub(super) fn keeps_dynamic_loops(&self) -> bool {
        self.family.is_llvm && self.get_cancellation.is_some_and(|query| query() != 0)
    }

    /// The `omp_sched_t` and the chunk size that `schedule(runtime)` stands for.
    pub(super) fn schedule(&self) -> (c_uint, c_int) {
        let (mut kind, mut chunk) = (0, 0);
        (self.get_schedule)(&mut kind, &mut chunk);
        (kind, chunk)
    }
}

/// Calls the library's own function of a name, which is a variant of the caller's `Symbol`.
macro_rules! real {
    ($runtime:ident.$name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {{
        type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
        let address = $runtime.entry_point(Symbol::$name as usize);
        // SAFETY: Each use states the function's signature. The arguments are the program's, but
        // for the size of a team, and a region's body and data, which are replaced together.
        unsafe { mem::transmute::<NonNull<c_void>, Function>(address)($($argument),*) }
    }};
}

pub(crate) use real;
