// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of one OpenMP library.

use super::{Family, SpinControl};
use crate::loader::Object;
use std::{
    ffi::{c_int, c_uint, c_void},
    mem, process,
    ptr::NonNull,
};

type Query = extern "C" fn() -> c_int;
type GetSchedule = extern "C" fn(&mut c_uint, &mut c_int);

/// One OpenMP library, as one compiler's code sees it.
pub(crate) struct Runtime {
    pub(super) family: &'static Family,
    /// False for GCC's entry points in LLVM's library. They work otherwise, and are left alone.
    pub(super) is_native: bool,
    /// The address of each of the family's names, or 0.
    entry_points: Box<[usize]>,
    pub(super) spinning: Option<SpinControl>,
    get_level: Query,
    get_thread_num: Query,
    get_num_threads: Query,
    get_max_threads: Query,
    get_dynamic: Query,
    get_schedule: GetSchedule,
    get_cancellation: Option<Query>,
    get_proc_bind: Option<Query>,
    get_num_places: Option<Query>,
}

impl Runtime {
    /// Queries go to `library` itself, since they must reach the one that runs the team.
    pub(super) fn new(
        family: &'static Family,
        library: &Object<'_>,
        entry_point: impl Fn(&str) -> Option<usize>,
    ) -> Option<Self> {
        let query = |name: &str| {
            // SAFETY: It is called only with functions that the standard declares `int f(void)`.
            Some(unsafe { mem::transmute::<usize, Query>(library.function(name.as_bytes())?) })
        };
        let address = |name: &&str| entry_point(name).unwrap_or(0);
        let get_schedule = library.function(b"omp_get_schedule")?;
        Some(Self {
            family,
            is_native: family.is_llvm || library.function(Family::LLVM_MARKER.to_bytes()).is_none(),
            entry_points: family.names.iter().map(address).collect(),
            spinning: SpinControl::find(library, family.is_llvm),
            get_level: query("omp_get_level")?,
            get_thread_num: query("omp_get_thread_num")?,
            get_num_threads: query("omp_get_num_threads")?,
            get_max_threads: query("omp_get_max_threads")?,
            get_dynamic: query("omp_get_dynamic")?,
            // SAFETY: This is the signature that the standard gives it.
            get_schedule: unsafe { mem::transmute::<usize, GetSchedule>(get_schedule) },
            get_cancellation: query("omp_get_cancellation"),
            get_proc_bind: query("omp_get_proc_bind"),
            get_num_places: query("omp_get_num_places"),
        })
    }

    /// Whether both are the same build of a library, at the same address.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.entry_points == other.entry_points && self.address() == other.address()
    }

    /// An address in the library.
    pub(super) fn address(&self) -> usize {
        self.get_level as usize
    }

    /// Exits as the dynamic loader would, for the symbol that is undefined without the preload.
    #[cold]
    pub(super) fn missing(what: &str) -> ! {
        eprintln!("libcorral_omp.so: the program calls {what}, but no loaded library has it");
        process::exit(127)
    }

    /// The library's own function for the family's name at `index`.
    #[inline]
    pub(crate) fn entry_point(&self, index: usize) -> NonNull<c_void> {
        NonNull::new(self.entry_points[index] as *mut c_void)
            .unwrap_or_else(|| Self::missing(self.family.names[index]))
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
    pub(crate) fn max_threads(&self) -> u32 {
        (self.get_max_threads)() as u32
    }

    /// Whether the program lets the library make a team smaller.
    pub(crate) fn is_dynamic(&self) -> bool {
        (self.get_dynamic)() != 0
    }

    /// Whether the library binds threads to different CPUs, as with `OMP_PROC_BIND`.
    pub(super) fn binds_threads(&self) -> bool {
        self.get_proc_bind.is_some_and(|query| query() != 0)
            && self.get_num_places.is_none_or(|query| query() > 1)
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

/// Declares a family's entry points: `NAMES`, and `Symbol`, which is an index into it.
macro_rules! symbols {
    ($($name:ident)+) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub(crate) enum Symbol { $($name,)+ }

        pub(crate) const NAMES: [&str; [$(Symbol::$name,)+].len()] = [$(stringify!($name),)+];
    };
}

pub(crate) use {real, symbols};
