// SPDX-License-Identifier: GPL-2.0

//! Tells from an interrupt whether a program is waiting in a spin loop.
//!
//! Such a loop is a few instructions long, and one of them pauses or is a memory fence. Both take
//! tens of cycles, so a loop that does useful work seldom has one.

use crate::bindings;

/// So many bytes are read, half of them before the interrupted instruction.
const WINDOW_BYTES: usize = 32;

/// `pause`, `mfence`, and the locked writes to the stack that GCC and Clang use as fences.
const WAITS: [&[u8]; 4] = [
    &[0xf3, 0x90],
    &[0x0f, 0xae, 0xf0],
    &[0xf0, 0x48, 0x83, 0x0c, 0x24, 0x00],
    &[0xf0, 0x83, 0x4c, 0x24, 0xc0, 0x00],
];

/// Whether the interrupt that is being handled has found user code that seems to spin.
///
/// The bytes are not decoded, so an operand can be mistaken for one of those instructions.
pub fn is_interrupted() -> bool {
    let mut code = [0; WINDOW_BYTES];
    // SAFETY: `code` is writable for that length. The call checks its context, and does not fault.
    let is_read = unsafe { bindings::shim_interrupted_user_code(code.as_mut_ptr(), code.len()) };
    is_read && has_wait(&code)
}

fn has_wait(code: &[u8]) -> bool {
    let has = |wait: &&[u8]| code.windows(wait.len()).any(|bytes| bytes.iter().eq(*wait));
    WAITS.iter().any(has)
}
