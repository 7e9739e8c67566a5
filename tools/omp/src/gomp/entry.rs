// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The macros that turn the table in `abi` into functions. They use the names that it imports.

/// Defines one entry point, which leaves its work to a function of `loops` or `region`.
macro_rules! define {
    ($name:ident ($($argument:ident: $type:ty),*) {
        $first:ident, $last:ident = loops::$handler:ident($($shape:expr)?)
    }) => {
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) -> bool {
            // SAFETY: libgomp would write a chunk's bounds to the same places.
            let reply = unsafe { Reply::new($first, $last) };
            loops::$handler($($shape,)? reply, |runtime| {
                real!(runtime.$name($($argument: $type),*) -> bool)
            })
        }
    };
    ($name:ident ($($argument:ident: $type:ty),*) {
        $(-> $result:ty:)? $module:ident::$handler:ident()
    }) => {
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            $module::$handler(|runtime| {
                real!(runtime.$name($($argument: $type),*) $(-> $result)?)
            })
        }
    };
    ($name:ident ($body:ident, $data:ident, $threads:ident: c_uint $(, $argument:ident: $type:ty)*) {
        $(-> $result:ty:)? region::$handler:ident($request:expr)
    }) => {
        #[no_mangle]
        unsafe extern "C" fn $name(
            $body: Body, $data: Opaque, $threads: c_uint, $($argument: $type),*
        ) $(-> $result)? {
            region::$handler($request, $threads, |runtime, body, data, threads| {
                real!(runtime.$name(
                    body: Body, data: Opaque, threads: c_uint $(, $argument: $type)*
                ) $(-> $result)?)
            })
        }
    };
}

/// Takes rows of `names (parameters) { -> result: handler }`. A handler that hands out a chunk
/// has `first, last =` before it instead, which names the two places for its bounds.
macro_rules! entry_points {
    ($($($name:ident)|+ ($($parameters:tt)*) $handler:tt)+) => {
        entry_points!(@rows $($($name)+; ($($parameters)*) $handler)+);
    };
    (@rows $($($name:ident)+; $parameters:tt $handler:tt)+) => {
        /// An index into [`NAMES`].
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub(super) enum Symbol { $($($name,)+)+ }

        /// The names of the entry points, each with its NUL.
        pub(super) const NAMES: [&str; [$($(Symbol::$name,)+)+].len()] =
            [$($(concat!(stringify!($name), "\0"),)+)+];

        $($(define!($name $parameters $handler);)+)+
    };
}

pub(super) use {define, entry_points};
