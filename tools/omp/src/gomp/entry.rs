// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The macros that turn the table in `abi` into functions. They use the names that it imports.

/// Defines an entry point whose body gets the call, with its return address, as `caller`.
///
/// Rust cannot read that address. So the entry point begins in assembly, which passes it on in the
/// first floating-point register, where none of libgomp's functions has an argument.
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?, |$caller:ident| $body:expr) => {
        /// Makes rustc export the name, which `build.rs` then redirects to the assembly.
        #[no_mangle]
        extern "C" fn $name() {
            unreachable!("the linker has not replaced an entry point");
        }

        std::arch::global_asm!(
            concat!(".globl corral_", stringify!($name)),
            concat!(".type corral_", stringify!($name), ", @function"),
            concat!("corral_", stringify!($name), ":"),
            ".cfi_startproc",
            "movq xmm0, qword ptr [rsp]",
            "jmp {handle}",
            ".cfi_endproc",
            handle = sym handle,
        );

        unsafe extern "C" fn handle($($argument: $type,)* caller: f64) $(-> $result)? {
            let $caller = Origin { code: caller.to_bits() as usize, symbol: Symbol::$name as usize };
            $body
        }
    };
}

/// Defines one entry point, which leaves its work to a function of `loops` or `region`.
macro_rules! define {
    ($name:ident ($($argument:ident: $type:ty),*) {
        $first:ident, $last:ident = loops::$handler:ident($($spec:expr)?)
    }) => {
        export!($name($($argument: $type),*) -> bool, |caller| {
            // SAFETY: libgomp would write a chunk's bounds to the same places.
            let reply = unsafe { Reply::new($first, $last) };
            loops::$handler(caller, $($spec,)? reply, |runtime| {
                real!(runtime.$name($($argument: $type),*) -> bool)
            })
        });
    };
    ($name:ident ($body:ident, $data:ident, $threads:ident: c_uint $(, $argument:ident: $type:ty)*) {
        $(-> $result:ty:)? region::$handler:ident($construct:expr $(, $reductions:expr)?)
    }) => {
        // A region may start with a tail call, so the address of its body identifies the caller.
        export!(
            $name($body: Body, $data: Opaque, $threads: c_uint $(, $argument: $type)*) $(-> $result)?,
            |caller| {
                let origin = Origin { code: $body as usize, ..caller };
                let (construct, reductions) = ($construct, ptr::null_mut());
                let request = Request { $body, $data, $threads, construct, reductions };
                $(let request = Request { reductions: $reductions, ..request };)?
                region::$handler(origin, request, |runtime, body, data, threads| {
                    real!(runtime.$name(
                        body: Body, data: Opaque, threads: c_uint $(, $argument: $type)*
                    ) $(-> $result)?)
                })
            }
        );
    };
    ($name:ident ($($argument:ident: $type:ty),*) {
        $(-> $result:ty:)? $module:ident::$handler:ident($($value:expr)?)
    }) => {
        export!($name($($argument: $type),*) $(-> $result)?, |caller| {
            $module::$handler(caller, $($value,)? |runtime| {
                real!(runtime.$name($($argument: $type),*) $(-> $result)?)
            })
        });
    };
}

/// Takes rows of `names (parameters) { -> result: handler }`. A handler that hands out a chunk
/// has `first, last =` before it instead, which names the two places for its bounds.
/// `name = schedule` gives the handler that schedule as `SCHEDULE`.
macro_rules! entry_points {
    ($($($name:ident $(= $schedule:ident)?)|+ ($($parameters:tt)*) $handler:tt)+) => {
        entry_points!(@rows $($($name $(= $schedule)?)+; ($($parameters)*) $handler)+);
    };
    (@rows $($($name:ident $(= $schedule:ident)?)+; $parameters:tt $handler:tt)+) => {
        symbols!($($($name)+)+);

        $($(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;

                $(const SCHEDULE: c_long = $schedule;)?
                define!($name $parameters $handler);
            }
        )+)+
    };
}

pub(super) use {define, entry_points, export};
