// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starts regions through libomp.
//!
//! clang passes each variable that a region uses as one more argument of a variadic call, and its
//! body takes them the same way. Each is an integer of a pointer's size.

use super::{caller, observed, origin, Location, Symbol, FAMILY};
use crate::openmp::{real, Construct, Region};
use std::{
    arch::global_asm,
    cell::Cell,
    ffi::{c_char, c_int, c_void},
    mem,
    ptr::NonNull,
};

type Body = unsafe extern "C" fn();
type Wrapper = unsafe extern "C" fn(*mut i32, *mut i32, &Call);
type ForkCall = unsafe extern "C" fn(Location, i32, Wrapper, ...);

thread_local! {
    /// What a `num_threads` clause has announced for this thread's next region.
    static CLAUSE: Cell<Option<u32>> = const { Cell::new(None) };
}

global_asm!(
    // `__kmpc_fork_call(location, count, body, ...)`. With the return address out of the way, the
    // three arguments in registers join the rest on the stack, as one array.
    ".globl corral_fork_call",
    ".type corral_fork_call, @function",
    "corral_fork_call:",
    ".cfi_startproc",
    "pop rax",
    ".cfi_def_cfa_offset 0",
    ".cfi_register rip, rax",
    "push r9",
    "push r8",
    "push rcx",
    "push rax",
    ".cfi_def_cfa_offset 32",
    ".cfi_offset rip, -32",
    "lea rcx, [rsp + 8]",
    "call {fork}",
    // Puts the return address back, since a shadow stack and the branch predictor expect a `ret`.
    "mov rax, [rsp]",
    "mov [rsp + 24], rax",
    "add rsp, 24",
    ".cfi_def_cfa_offset 8",
    ".cfi_offset rip, -8",
    "ret",
    ".cfi_endproc",
    //
    // `corral_invoke(thread, bound, body, count, arguments)`: pushes all arguments, padded to an
    // even number of at least four, and pops the first four into registers.
    ".globl corral_invoke",
    ".hidden corral_invoke",
    ".type corral_invoke, @function",
    "corral_invoke:",
    ".cfi_startproc",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "mov r11, rdx",
    "sub rsp, 32",
    "test cl, 1",
    "jz 3f",
    "push rax",
    "jmp 3f",
    "2: dec rcx",
    "push qword ptr [r8 + rcx * 8]",
    "3: test rcx, rcx",
    "jnz 2b",
    "pop rdx",
    "pop rcx",
    "pop r8",
    "pop r9",
    "xor eax, eax",
    "call r11",
    "leave",
    ".cfi_def_cfa rsp, 8",
    "ret",
    ".cfi_endproc",
    fork = sym fork,
);

extern "C" {
    fn corral_invoke(
        thread: *mut i32,
        bound: *mut i32,
        body: Body,
        count: usize,
        all: *const usize,
    );
}

/// Makes rustc export the name, which `build.rs` then redirects to `corral_fork_call`.
#[no_mangle]
extern "C" fn __kmpc_fork_call() {
    unreachable!("the linker has not replaced __kmpc_fork_call");
}

/// libomp gets this in place of the program's arguments.
struct Call {
    region: Region,
    body: Body,
    count: usize,
    arguments: *const usize,
}

/// # Safety
///
/// `arguments` must point to `count` words with which `body` may be called.
unsafe extern "C" fn fork(location: Location, count: i32, body: Body, arguments: *const usize) {
    let binding = FAMILY.bind(origin(body as *const c_void, Symbol::__kmpc_fork_call));
    let runtime = binding.runtime;
    let call = Call {
        region: Region::open(binding, body as usize, CLAUSE.take(), Construct::Plain),
        body,
        count: count.try_into().unwrap_or(0),
        arguments,
    };
    call.region.run(|size| {
        if let Some(threads) = size.map(|threads| threads as i32) {
            let thread = real!(runtime.__kmpc_global_thread_num(location: Location) -> i32);
            real!(runtime.__kmpc_push_num_threads(location: Location, thread: i32, threads: i32));
        }
        let address = runtime.entry_point(Symbol::__kmpc_fork_call as usize);
        // SAFETY: This is its signature, and `wrapper` takes the one argument that is passed.
        unsafe { mem::transmute::<NonNull<c_void>, ForkCall>(address)(location, 1, wrapper, &call) }
    });
}

/// What each thread of the team runs.
///
/// # Safety
///
/// Only libomp may call it, with what [`fork`] has passed.
unsafe extern "C" fn wrapper(thread: *mut i32, bound: *mut i32, call: &Call) {
    // SAFETY: This is the call that the program asked libomp to make. The arguments are on the
    // stack of the master, which waits for the team.
    let body = || unsafe { corral_invoke(thread, bound, call.body, call.count, call.arguments) };
    call.region.work(body);
}

observed! {
    // A region whose `if` clause is false uses up a `num_threads` clause all the same.
    __kmpc_serialized_parallel() => CLAUSE.set(None);
    __kmpc_push_num_threads(threads: i32) => CLAUSE.set(Some(threads as u32));
    __kmpc_push_num_threads_strict(threads: i32, severity: c_int, text: *const c_char)
        => CLAUSE.set(Some(threads as u32));
    __kmpc_push_num_threads_list(length: u32, list: &i32) => CLAUSE.set(Some(*list as u32));
    __kmpc_push_num_threads_list_strict(
        length: u32, list: &i32, severity: c_int, text: *const c_char
    ) => CLAUSE.set(Some(*list as u32));
}
