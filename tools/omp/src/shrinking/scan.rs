// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Scans the loaded objects for signs that a program relies on the size of its teams.
//!
//! The preload does not take over the functions that are such signs. They are often tail calls,
//! which do not show whose library they are for. It watches their entries in the global offset
//! tables instead: the loader fills an entry at the first call, or before if binding is not lazy.

use crate::loader::{Loader, Object};

/// Thread-local data in these directories and libraries is assumed not to be `threadprivate`.
const SYSTEM_DIRECTORIES: [&[u8]; 4] = [b"/lib/", b"/lib64/", b"/usr/lib/", b"/usr/lib64/"];
const HARMLESS: [&[u8]; 2] = [b"libcorral", b"libstdc++"];

/// Python's wheels add a hash to these.
const LIBRARIES: [&[u8]; 3] = [b"libgomp", b"libomp", b"libiomp"];

/// clang makes a static loop of `sections`. Only this start of its `ident_t` tells them apart.
const LLVM_SECTIONS: u64 = 0x402 << 32;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// The function affects the regions that start after the call.
    Setter,
    /// As `Setter`, unless the call has turned dynamic teams on.
    DynamicSetter,
    /// The function also affects the region that makes the first call.
    Query,
}

/// The functions, by prefix, since Fortran adds a suffix to their names.
const SIGNS: [(&[u8], Sign); 4] = [
    (b"omp_set_num_threads", Sign::Setter),
    (b"omp_set_dynamic", Sign::DynamicSetter),
    (b"omp_get_max_threads", Sign::Query),
    // The watcher ends with the library's threads, and a team of one has none.
    (b"omp_pause_resource", Sign::Query),
];

/// Any run of any region may come to use these. One section may wait for another.
const UNSAFE: [&[u8]; 3] = [
    b"GOMP_sections_start",
    b"GOMP_sections2_start",
    b"__kmpc_threadprivate",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Safety {
    Safe,
    /// A region that has not run yet may be the first to give a sign.
    SafeOnceRun,
    Unsafe,
}

/// An import that has not been called yet.
struct LazyImport {
    sign: Sign,
    slot: usize,
    unbound: usize,
}

/// # Invariants
///
/// The slots are mapped for as long as the loader's generation is `generation`.
#[derive(Default)]
pub(super) struct ImportScan {
    generation: u64,
    lazy_imports: Vec<LazyImport>,
    has_set_dynamic: bool,
    is_unsafe: bool,
}

impl ImportScan {
    /// `region` is the address of a body. `is_new` says that it has not been checked before.
    pub(super) fn check(
        &mut self,
        loader: &Loader,
        region: usize,
        is_new: bool,
        is_dynamic: bool,
    ) -> Safety {
        let has_changed = self.generation != loader.generation();
        if has_changed || is_new {
            let objects = loader.objects();
            // The copies of thread-private data would be lost with the threads.
            let is_suspect = |object| may_have_threadprivate(object, region);
            self.is_unsafe |= objects.iter().any(is_suspect);
            if has_changed {
                // INVARIANT: All slots are found anew.
                self.generation = loader.generation();
                self.lazy_imports.clear();
                objects.iter().for_each(|object| self.add(object));
            }
        }
        let mut safety = Safety::Safe;
        for index in 0..self.lazy_imports.len() {
            let import = &self.lazy_imports[index];
            // SAFETY: The slot is mapped by the invariant, and the loader writes it whole.
            if unsafe { (import.slot as *const usize).read_volatile() } != import.unbound {
                self.note(import.sign);
            } else if import.sign == Sign::Query {
                safety = Safety::SafeOnceRun;
            }
        }
        if self.is_unsafe || (self.has_set_dynamic && !is_dynamic) {
            return Safety::Unsafe;
        }
        safety
    }

    fn add(&mut self, object: &Object<'_>) {
        for import in object.imports() {
            let name = import.name;
            self.is_unsafe |= UNSAFE.iter().any(|start| name.starts_with(start))
                || (name == b"__kmpc_for_static_init_4" && object.may_have_constant(LLVM_SECTIONS));
            let Some(&(_, sign)) = SIGNS.iter().find(|(start, _)| name.starts_with(start)) else {
                continue;
            };
            if import.is_bound {
                self.note(sign);
            } else {
                self.lazy_imports.push(LazyImport {
                    sign,
                    slot: import.slot,
                    unbound: import.target,
                });
            }
        }
    }

    fn note(&mut self, sign: Sign) {
        match sign {
            Sign::DynamicSetter => self.has_set_dynamic = true,
            Sign::Setter | Sign::Query => self.is_unsafe = true,
        }
    }
}

/// A library that only defines such data is not linked with OpenMP, so most must be suspected.
fn may_have_threadprivate(object: &Object<'_>, region: usize) -> bool {
    let starts_with_any =
        |name: &[u8], starts: &[&[u8]]| starts.iter().any(|start| name.starts_with(start));
    let is_trusted = starts_with_any(object.path, &SYSTEM_DIRECTORIES)
        || starts_with_any(object.file_name(), &LIBRARIES)
        || starts_with_any(object.file_name(), &HARMLESS);
    let is_openmp = |name| starts_with_any(name, &LIBRARIES);
    let has_regions = object.addresses.contains(&region) || object.needed().any(is_openmp);
    object.has_thread_data() && (has_regions || !is_trusted)
}
