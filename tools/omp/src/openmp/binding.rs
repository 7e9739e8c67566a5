// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the OpenMP library that the loader would have bound a caller to without the preload.
//!
//! A process can have several, as when each Python wheel brings a renamed copy. A region that ran
//! in one copy and asked another for its thread number would run each iteration in every thread.
//! So, in this order, a caller gets:
//!
//! 1. the first library that was loaded at the start, which is first in every object's scope;
//! 2. if the caller was bound when it was loaded, the library that its other imports lead to;
//! 3. the first in its scope: the global libraries, then those of the `dlopen` that brought it in.
//!    As with lazy binding, that is decided for each entry point at its first call.

use super::{Context, Runtime};
use crate::loader::{self, Loader, Name, Object};
use corral::sys::preserve_errno;
use std::{
    ffi::CStr,
    ops::Range,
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
    /// Null, or the table of rule 1, which is never freed.
    initial: AtomicPtr<Table>,
    /// Locked only within [`Loader::lock`].
    cache: Mutex<Cache>,
}

/// A call of an entry point.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// An address in the calling program or library.
    pub(crate) code: usize,
    /// An index into the family's names.
    pub(crate) symbol: usize,
}

/// What an object's global offset table would hold without the preload. Code that is generated at
/// run time has one table for the gap between objects in which it lies.
struct Table {
    family: &'static Family,
    callers: Range<usize>,
    /// For each of the family's names, null or a runtime that is never freed.
    slots: Box<[AtomicPtr<Runtime>]>,
}

/// The library for a call, and the table that says so.
#[derive(Clone, Copy)]
pub(crate) struct Binding {
    pub(crate) runtime: &'static Runtime,
    table: &'static Table,
}

/// The known tables and runtimes. None is freed: a thread may still use one after its `dlclose`.
struct Cache {
    /// The loader's counts when the tables were last validated.
    loads: u64,
    unloads: u64,
    tables: Vec<&'static Table>,
    runtimes: Vec<&'static Runtime>,
}

enum Unresolved {
    NoLibrary,
    /// The global scope could not be read.
    NeedsGlobal,
}

impl Table {
    #[inline]
    fn runtime(&self, symbol: usize) -> Option<&'static Runtime> {
        // SAFETY: A slot is null or never freed.
        unsafe { self.slots[symbol].load(SeqCst).as_ref() }
    }

    #[inline]
    fn bind(&'static self, origin: Origin) -> Option<Binding> {
        let is_caller = self.callers.contains(&origin.code);
        let runtime = is_caller.then(|| self.runtime(origin.symbol))??;
        Some(Binding {
            runtime,
            table: self,
        })
    }

    fn runtimes(&self) -> impl Iterator<Item = &'static Runtime> + '_ {
        (0..self.slots.len()).filter_map(|symbol| self.runtime(symbol))
    }

    fn fill(&self, symbols: Range<usize>, runtime: *const Runtime) {
        for slot in &self.slots[symbols] {
            slot.store(runtime.cast_mut(), SeqCst);
        }
    }
}

impl Binding {
    /// The binding of another call, if that is from the same object and has been made before.
    #[inline]
    pub(super) fn rebind(&self, family: &Family, origin: Origin) -> Option<Self> {
        self.is_of(family).then(|| self.table.bind(origin))?
    }

    #[inline]
    pub(crate) fn is_of(&self, family: &Family) -> bool {
        ptr::eq(self.table.family, family)
    }
}

impl Family {
    const GNU_MARKER: &'static CStr = c"GOMP_barrier";
    pub(super) const LLVM_MARKER: &'static CStr = c"__kmpc_barrier";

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
                tables: Vec::new(),
                runtimes: Vec::new(),
            }),
        }
    }

    /// A function that identifies a library of the family, and that the preload does not define.
    fn marker(&self) -> &'static CStr {
        if self.is_llvm {
            Self::LLVM_MARKER
        } else {
            Self::GNU_MARKER
        }
    }

    /// Some libraries have only stubs of the `omp_*` functions, and a tracer has only the others.
    fn library_functions(&self) -> [Name<'static>; 2] {
        [self.marker().to_bytes(), b"omp_get_level"].map(Name::new)
    }

    /// The library for a call. Without one, the process ends as it would at an undefined symbol.
    #[inline]
    pub(crate) fn bind(&'static self, origin: Origin) -> Binding {
        let missing = || Runtime::missing(self.names[origin.symbol]);
        self.try_bind(origin).unwrap_or_else(missing)
    }

    #[inline]
    pub(crate) fn try_bind(&'static self, origin: Origin) -> Option<Binding> {
        // SAFETY: The pointer is null or never freed.
        match unsafe { self.initial.load(SeqCst).as_ref() } {
            Some(table) => table.bind(origin),
            None => Context::current()
                .binding
                .and_then(|binding| binding.rebind(self, origin))
                .or_else(|| self.look_up(origin)),
        }
    }

    #[inline(never)]
    fn look_up(&'static self, origin: Origin) -> Option<Binding> {
        let attempt = |global| {
            Loader::lock(|loader| {
                let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
                cache.look_up(self, loader, origin, global)
            })
        };
        preserve_errno(|| match attempt(None) {
            Err(Unresolved::NeedsGlobal) => {
                let marker =
                    loader::next_global(self.marker()).map(|marker| marker.as_ptr() as usize);
                attempt(Some(Vec::from_iter(marker))).ok()
            }
            result => result.ok(),
        })
    }
}

impl Cache {
    /// `global`, if given, replaces [`loader::global_scope`].
    fn look_up(
        &mut self,
        family: &'static Family,
        loader: &Loader,
        origin: Origin,
        global: Option<Vec<usize>>,
    ) -> Result<Binding, Unresolved> {
        if (self.loads, self.unloads) != (loader.loads, loader.unloads) {
            if !self.tables.is_empty() {
                self.revalidate(&Search::new(family, &loader.objects()), loader);
            }
            (self.loads, self.unloads) = (loader.loads, loader.unloads);
        }
        if let Some(binding) = self.tables.iter().find_map(|table| table.bind(origin)) {
            return Ok(binding);
        }
        let objects = loader.objects();
        let search = Search::new(family, &objects);
        let caller = search.containing(origin.code);
        let bounds = search.bounds_around(origin.code);
        // Only lazy binding leaves a table partly filled, and this may be its last import.
        let is_partly_filled =
            |table: &&Table| table.callers == bounds && table.runtimes().next().is_some();
        // Reading the caller's imports is slow, and rule 1 does without them.
        let is_initial = search
            .libraries
            .first()
            .is_some_and(|&earliest| earliest < search.initial);
        let is_lazy = !is_initial
            && (caller.is_some_and(|caller| search.is_lazy(caller))
                || self.tables.iter().any(is_partly_filled));
        let library = search.library_of(caller, is_lazy, global)?;
        let runtime = Runtime::new(family, &objects[library], |name| {
            search.entry_point(library, name)
        });
        let runtime = self.intern(runtime.ok_or(Unresolved::NoLibrary)?);

        let callers = if is_initial { 0..usize::MAX } else { bounds };
        let table = self.table(family, callers);
        if is_lazy {
            table.fill(origin.symbol..origin.symbol + 1, runtime);
        } else {
            table.fill(0..family.names.len(), runtime);
        }
        if is_initial {
            let table = ptr::from_ref(table).cast_mut();
            family.initial.store(table, SeqCst);
        }
        Ok(Binding { runtime, table })
    }

    /// Empties the tables whose object or library is gone, or may have been replaced.
    fn revalidate(&mut self, search: &Search<'_>, loader: &Loader) {
        // New objects are at the end of the list.
        let new_objects = loader.loads.wrapping_sub(self.loads) as usize;
        let old_objects = search.objects.len().saturating_sub(new_objects);
        for table in &self.tables {
            let library_of = |runtime: &Runtime| search.library_at(runtime.address());
            let libraries: Option<Vec<_>> = table.runtimes().map(library_of).collect();
            let is_caller = |object: &Object<'_>| object.addresses == table.callers;
            let object = search.objects.iter().position(is_caller);
            let is_valid = object.zip(libraries).is_some_and(|(object, libraries)| {
                self.unloads == loader.unloads
                    || object < old_objects
                    || search
                        .bound_library(object)
                        .is_some_and(|bound| libraries.contains(&bound))
            });
            if !is_valid && table.callers != (0..usize::MAX) {
                table.fill(0..table.slots.len(), ptr::null());
            }
        }
    }

    fn table(&mut self, family: &'static Family, callers: Range<usize>) -> &'static Table {
        if let Some(known) = self.tables.iter().find(|known| known.callers == callers) {
            return known;
        }
        let slots = family.names.iter().map(|_| AtomicPtr::default()).collect();
        let new = Box::leak(Box::new(Table {
            family,
            callers,
            slots,
        }));
        self.tables.push(new);
        new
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
        let preload = search.containing(ptr::from_ref(family) as usize);
        search.first = preload.map_or(0, |index| index + 1);
        search.initial = search.dependencies(0).into_iter().max().unwrap_or(0) + 1;
        let names = family.library_functions();
        let is_library = |&index: &usize| {
            names
                .iter()
                .all(|name| objects[index].function_named(name).is_some())
        };
        search.libraries = (search.first..objects.len()).filter(is_library).collect();
        search
    }

    fn containing(&self, address: usize) -> Option<usize> {
        let mut objects = self.objects.iter();
        objects.position(|object| object.addresses.contains(&address))
    }

    /// The bounds of the object at `address`, or else of the gap between objects.
    fn bounds_around(&self, address: usize) -> Range<usize> {
        let ranges = self.objects.iter().map(|object| &object.addresses);
        let bounds = ranges.flat_map(|range| [range.start, range.end]);
        let start = bounds.clone().filter(|&bound| bound <= address).max();
        let end = bounds.filter(|&bound| bound > address).min();
        start.unwrap_or(0)..end.unwrap_or(usize::MAX)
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
            let mut needed = self.objects[parent].needed();
            needed.any(|name| self.objects[child].is_named(name))
        };
        while let Some(parent) = (0..index).find(|&parent| needs(parent, index)) {
            index = parent;
        }
        index
    }

    fn library_of(
        &self,
        caller: Option<usize>,
        is_lazy: bool,
        global: Option<Vec<usize>>,
    ) -> Result<usize, Unresolved> {
        let &earliest = self.libraries.first().ok_or(Unresolved::NoLibrary)?;
        if earliest < self.initial || self.libraries.len() == 1 {
            return Ok(earliest);
        }
        // A library calls some of its own entry points.
        if let Some(own) = caller.filter(|caller| self.libraries.contains(caller)) {
            return Ok(own);
        }
        let root = caller.map(|caller| self.root_of(caller));
        let scope = root.map_or_else(Vec::new, |root| self.dependencies(root));
        // Without lazy binding, all that one `dlopen` loaded was bound in one scope at one time.
        if !is_lazy {
            let peers = scope.iter().copied().filter(|&index| Some(index) >= root);
            let mut candidates = caller.into_iter().chain(peers);
            if let Some(bound) = candidates.find_map(|index| self.bound_library(index)) {
                return Ok(bound);
            }
        }
        let global = global.or_else(|| loader::global_scope(self.objects));
        let mut global = global.ok_or(Unresolved::NeedsGlobal)?.into_iter();
        let global = global.find_map(|address| self.library_at(address));
        let is_library = |index: &usize| self.libraries.contains(index);
        let local = scope.into_iter().find(is_library);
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
        let is_llvm = self.family.is_llvm;
        let own = if is_llvm { "__kmpc_" } else { "GOMP_" };
        let prefixes = [own, "omp_get_thread_num", "omp_get_num_threads", "omp_"];
        // An earlier call of a setter, say, does not tell where lazy binding would go now.
        let prefixes = &prefixes[..prefixes.len() - usize::from(self.is_lazy(index))];
        prefixes.iter().find_map(|prefix| {
            imports
                .iter()
                .filter(|import| import.name.starts_with(prefix.as_bytes()))
                .find_map(|import| self.library_at(import.target))
        })
    }

    /// A tracer that is preloaded after the preload comes before `library`. An old library may
    /// lack a function that a newer copy has.
    fn entry_point(&self, library: usize, name: &str) -> Option<usize> {
        let (initial, later) = (self.first..self.initial, self.initial..self.objects.len());
        let mut scope = initial.chain([library]).chain(later);
        let name = Name::new(name.as_bytes());
        scope.find_map(|index| self.objects[index].function_named(&name))
    }
}
