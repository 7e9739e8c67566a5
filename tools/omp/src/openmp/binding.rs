// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the OpenMP library that the loader would have bound a caller to without the preload.
//!
//! A process can have several, as when each Python wheel brings a renamed copy. A region that ran
//! in one copy and asked another for its thread number would run each iteration in every thread.
//! So, in this order, a caller gets:
//!
//! 1. the first library that was loaded at the start, which is first in every object's scope;
//! 2. the library that the loader has bound its other OpenMP imports to;
//! 3. the first in its scope: the global libraries, then those of the `dlopen` that brought it in.

use super::{Context, Runtime};
use crate::loader::{self, Loader, Object};
use corral::unnoticed;
use std::{
    ffi::CStr,
    ptr,
    sync::{
        atomic::{AtomicPtr, Ordering::SeqCst},
        Mutex, PoisonError,
    },
};

/// The libraries that have one compiler's entry points.
pub(crate) struct Family {
    pub(super) is_llvm: bool,
    /// The entry points that the preload takes over.
    pub(super) names: &'static [&'static str],
    /// Null, or the library of rule 1, which is never freed.
    initial: AtomicPtr<Runtime>,
    /// Locked only within [`Loader::lock`].
    cache: Mutex<Cache>,
}

/// The library of all callers in a range of addresses.
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) runtime: &'static Runtime,
    start: usize,
    end: usize,
}

struct Cache {
    /// The loader's counts when the rest was last brought up to date.
    loads: u64,
    unloads: u64,
    /// Each with whether its range is an object. Generated code lies between objects.
    bindings: Vec<(Binding, bool)>,
    /// The loader's last answer to [`Family::find_global`].
    global: Global,
    /// All that were ever found. Threads may still refer to one whose library is gone.
    runtimes: Vec<&'static Runtime>,
}

#[derive(Clone, Copy)]
enum Global {
    Unknown,
    Absent,
    At(usize),
}

enum Unresolved {
    NoLibrary,
    NeedsGlobal,
}

impl Binding {
    fn for_all(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            start: 0,
            end: usize::MAX,
        }
    }

    #[inline]
    pub(super) fn covers(&self, family: &Family, address: usize) -> bool {
        (self.start..self.end).contains(&address) && self.is_of(family)
    }

    #[inline]
    pub(crate) fn is_of(&self, family: &Family) -> bool {
        ptr::eq(self.runtime.family, family)
    }
}

impl Family {
    const GNU_MARK: &'static CStr = c"GOMP_barrier";
    pub(super) const LLVM_MARK: &'static CStr = c"__kmpc_barrier";

    pub(crate) const fn gnu(names: &'static [&'static str]) -> Self {
        Self::new(false, names)
    }

    pub(crate) const fn llvm(names: &'static [&'static str]) -> Self {
        Self::new(true, names)
    }

    const fn new(is_llvm: bool, names: &'static [&'static str]) -> Self {
        Self {
            is_llvm,
            names,
            initial: AtomicPtr::new(ptr::null_mut()),
            cache: Mutex::new(Cache {
                loads: 0,
                unloads: 0,
                bindings: Vec::new(),
                global: Global::Unknown,
                runtimes: Vec::new(),
            }),
        }
    }

    /// A function that the preload does not have, and by which it knows a library.
    fn mark(&self) -> &'static CStr {
        if self.is_llvm {
            Self::LLVM_MARK
        } else {
            Self::GNU_MARK
        }
    }

    /// Some libraries have only stubs of the `omp_*` functions, and a tracer has only the others.
    fn is_library(&self, object: &Object<'_>) -> bool {
        let has = |name| object.function(name).is_some();
        has(self.mark().to_bytes()) && has(b"omp_get_level")
    }

    /// The library of the code at `address`.
    #[inline]
    pub(crate) fn bind(&'static self, address: usize) -> Binding {
        // SAFETY: The pointer is null or never freed.
        match unsafe { self.initial.load(SeqCst).as_ref() } {
            Some(runtime) => Binding::for_all(runtime),
            None => (Context::current().binding())
                .filter(|binding| binding.covers(self, address))
                .unwrap_or_else(|| self.look_up(address)),
        }
    }

    #[inline(never)]
    fn look_up(&'static self, address: usize) -> Binding {
        let attempt = |global| {
            Loader::lock(|loader| {
                let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
                cache.look_up(self, loader, address, global)
            })
        };
        let found = unnoticed(|| match attempt(None) {
            Err(Unresolved::NeedsGlobal) => attempt(Some(self.find_global())),
            result => result,
        });
        found.unwrap_or_else(|_| Runtime::missing("OpenMP"))
    }

    /// Only the loader knows which objects are global.
    fn find_global(&self) -> Global {
        loader::next_global(self.mark())
            .map_or(Global::Absent, |mark| Global::At(mark.as_ptr() as usize))
    }
}

impl Cache {
    fn look_up(
        &mut self,
        family: &'static Family,
        loader: &Loader,
        address: usize,
        global: Option<Global>,
    ) -> Result<Binding, Unresolved> {
        if (self.loads, self.unloads) != (loader.loads, loader.unloads) {
            // Another object may now be where one was, or where none was.
            let keeps_objects = self.unloads == loader.unloads;
            self.bindings
                .retain(|&(_, is_object)| is_object && keeps_objects);
            (self.loads, self.unloads, self.global) =
                (loader.loads, loader.unloads, Global::Unknown);
        }
        let mut known = self.bindings.iter().map(|&(binding, _)| binding);
        if let Some(binding) = known.find(|binding| binding.covers(family, address)) {
            return Ok(binding);
        }
        // An object can become global without any being loaded, so the loader is asked anew. But
        // a thread of a team would wait for ever if its master were in a constructor.
        let is_in_region = Context::current().binding().is_some();
        self.global = global.unwrap_or(if is_in_region {
            self.global
        } else {
            Global::Unknown
        });

        let objects = loader.objects();
        let search = Search::new(family, &objects);
        let caller = search.containing(address);
        let library = search.library_of(caller, self.global)?;
        let runtime = Runtime::new(family, &objects[library], |name| {
            search.entry_point(library, name)
        });
        let runtime = self.intern(runtime.ok_or(Unresolved::NoLibrary)?);
        if library < search.initial {
            family
                .initial
                .store(ptr::from_ref(runtime).cast_mut(), SeqCst);
            return Ok(Binding::for_all(runtime));
        }
        let (start, end) = search.surroundings(address);
        let binding = Binding {
            runtime,
            start,
            end,
        };
        self.bindings.push((binding, caller.is_some()));
        Ok(binding)
    }

    fn intern(&mut self, new: Runtime) -> &'static Runtime {
        if let Some(known) = self.runtimes.iter().find(|known| known.is_same(&new)) {
            return known;
        }
        let new = Box::leak(Box::new(new));
        self.runtimes.push(new);
        new
    }
}

/// The loader's search for one family's symbols. Objects are named by their index.
struct Search<'a> {
    family: &'a Family,
    objects: &'a [Object<'a>],
    /// The first object after the preload. A call that has come here was not bound before that.
    first: usize,
    /// How many objects were loaded at the start. They are global, and searched in this order.
    initial: usize,
    libraries: Vec<usize>,
}

impl<'a> Search<'a> {
    fn new(family: &'a Family, objects: &'a [Object<'a>]) -> Self {
        let mut search = Self {
            family,
            objects,
            first: 0,
            initial: 0,
            libraries: Vec::new(),
        };
        search.first = search
            .containing(ptr::from_ref(family) as usize)
            .map_or(0, |own| own + 1);
        search.initial = search.dependencies(0).into_iter().max().unwrap_or(0) + 1;
        search.libraries = (search.first..objects.len())
            .filter(|&index| family.is_library(&objects[index]))
            .collect();
        search
    }

    fn containing(&self, address: usize) -> Option<usize> {
        (self.objects.iter()).position(|object| object.addresses.contains(&address))
    }

    /// The bounds of the object at `address`, or else of the gap between objects.
    fn surroundings(&self, address: usize) -> (usize, usize) {
        let bounds =
            (self.objects.iter()).flat_map(|object| [object.addresses.start, object.addresses.end]);
        let start = bounds.clone().filter(|&bound| bound <= address).max();
        let end = bounds.filter(|&bound| bound > address).min();
        (start.unwrap_or(0), end.unwrap_or(usize::MAX))
    }

    fn library_at(&self, address: usize) -> Option<usize> {
        self.containing(address)
            .filter(|index| self.libraries.contains(index))
    }

    /// `root` and all that it needs, breadth first.
    fn dependencies(&self, root: usize) -> Vec<usize> {
        let (mut found, mut visited) = (vec![root], 0);
        while let Some(&index) = found.get(visited) {
            for name in self.objects[index].needed() {
                let needed = self.objects.iter().position(|object| object.is_named(name));
                found.extend(needed.filter(|needed| !found.contains(needed)));
            }
            visited += 1;
        }
        found
    }

    /// The object whose `dlopen` loaded this one.
    fn root_of(&self, mut index: usize) -> usize {
        let needs = |parent: usize, child: usize| {
            (self.objects[parent].needed()).any(|name| self.objects[child].is_named(name))
        };
        while let Some(parent) = (0..index).find(|&parent| needs(parent, index)) {
            index = parent;
        }
        index
    }

    fn library_of(&self, caller: Option<usize>, global: Global) -> Result<usize, Unresolved> {
        let &earliest = self.libraries.first().ok_or(Unresolved::NoLibrary)?;
        if earliest < self.initial || self.libraries.len() == 1 {
            return Ok(earliest);
        }
        // A library calls some of its own entry points.
        if let Some(own) = caller.filter(|caller| self.libraries.contains(caller)) {
            return Ok(own);
        }
        let is_lazy = caller.is_some_and(|caller| self.is_lazy(caller));
        let root = caller.map(|caller| self.root_of(caller));
        let scope = root.map_or_else(Vec::new, |root| self.dependencies(root));
        // Without lazy binding, all that one `dlopen` loaded was bound in one scope at one time.
        let peers = (scope.iter().copied()).filter(|&index| !is_lazy && Some(index) >= root);
        let mut witnesses = caller.into_iter().chain(peers);
        if let Some(bound) = witnesses.find_map(|index| self.bound_library(index)) {
            return Ok(bound);
        }
        let global = match global {
            Global::Unknown => return Err(Unresolved::NeedsGlobal),
            Global::Absent => None,
            Global::At(address) => self.library_at(address),
        };
        let local = scope
            .into_iter()
            .find(|index| self.libraries.contains(index));
        // An object that was bound when it was loaded cannot have seen a later library.
        let global = global.filter(|&global| is_lazy || local.is_none() || Some(global) < caller);
        Ok(global.or(local).unwrap_or(earliest))
    }

    fn is_lazy(&self, index: usize) -> bool {
        self.objects[index].imports().any(|import| !import.is_bound)
    }

    /// The library that one of an object's imports leads to. Those that teams call come first.
    fn bound_library(&self, index: usize) -> Option<usize> {
        let imports = Vec::from_iter(self.objects[index].imports());
        let own = if self.family.is_llvm {
            "__kmpc_"
        } else {
            "GOMP_"
        };
        let prefixes = [own, "omp_get_thread_num", "omp_get_num_threads", "omp_"];
        // An earlier call of a setter, say, does not tell where lazy binding would go now.
        let prefixes = &prefixes[..prefixes.len() - usize::from(self.is_lazy(index))];
        prefixes.iter().find_map(|prefix| {
            (imports.iter())
                .filter(|import| import.name.starts_with(prefix.as_bytes()))
                .find_map(|import| self.library_at(import.target))
        })
    }

    /// A tracer that is preloaded after the preload comes before `library`. An old library may
    /// lack a function that a newer copy has.
    fn entry_point(&self, library: usize, name: &str) -> Option<usize> {
        let (initial, later) = (self.first..self.initial, self.initial..self.objects.len());
        let mut scope = initial.chain([library]).chain(later);
        scope.find_map(|index| self.objects[index].function(name.as_bytes()))
    }
}
