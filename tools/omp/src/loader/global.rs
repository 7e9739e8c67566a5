// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads which objects are in the global scope.
//!
//! The only public way to ask is `dlsym`, which waits for any constructor, and so for ever if that
//! is waiting for the caller. The start of glibc's `_rtld_global` has the answer. It is private, so
//! it is trusted only if it agrees with the public list of objects.

use super::Object;
use std::{ffi::c_uint, iter, ptr};

/// The public part of `struct link_map`.
#[repr(C)]
struct LinkMap {
    _base: usize,
    _name: usize,
    dynamic: usize,
    next: *const LinkMap,
}

/// `struct r_scope_elem`.
#[repr(C)]
struct Scope {
    maps: *const *const LinkMap,
    count: c_uint,
}

/// The start of the first `struct link_namespaces`.
#[repr(C)]
struct Namespace {
    first: *const LinkMap,
    count: c_uint,
    global: *const Scope,
}

/// An address in each global object, in the order of the search. `objects` are all that there are.
pub(crate) fn global_scope(objects: &[Object<'_>]) -> Option<Vec<usize>> {
    let last_first = || objects.iter().rev();
    let variable = |name| last_first().find_map(|object| object.variable(name));
    // SAFETY: Both variables are larger than what is read. The second word of the public
    // `struct r_debug` points to the first map.
    let (namespace, first) = unsafe {
        let namespace = (variable(b"_rtld_global")? as *const Namespace).read_volatile();
        let debug = variable(b"_r_debug")? as *const *const LinkMap;
        (namespace, debug.add(1).read())
    };
    if namespace.first != first || namespace.count as usize != objects.len() {
        return None;
    }
    // SAFETY: The maps are the loader's, whose list cannot change while there are `objects`.
    let follow = |map: *const LinkMap| unsafe { map.as_ref() };
    let maps = Vec::from_iter(iter::successors(follow(first), |map| follow(map.next)));
    // The global scope is a field of the program's map, which is smaller than a page.
    if (namespace.global as usize).wrapping_sub(first as usize) >= 4096 {
        return None;
    }
    loop {
        // SAFETY: The scope lasts. A `dlopen` raises the count only after it has made room, and if
        // it moves the array meanwhile, what was read is thrown away without being followed.
        let (members, is_current) = unsafe {
            let array = || (&raw const (*namespace.global).maps).read_volatile();
            let count = (&raw const (*namespace.global).count).read_volatile() as usize;
            let before = array();
            let members = (0..count.min(maps.len())).map(|index| before.add(index).read_volatile());
            (Vec::from_iter(members), array() == before)
        };
        if is_current {
            let find = |&member: &*const LinkMap| maps.iter().find(|&&map| ptr::eq(map, member));
            let scope = members.iter().filter_map(find).map(|map| map.dynamic);
            return (members.first() == Some(&first)).then(|| scope.collect());
        }
    }
}
