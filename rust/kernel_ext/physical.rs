// SPDX-License-Identifier: GPL-2.0

//! Reading what the processor has left in RAM.

use crate::bindings;
use kernel::{error::to_result, prelude::*};

/// The word at the physical `address`, read anew. Fails unless that is aligned and in mapped RAM.
pub fn read_word(address: u64) -> Result<u64> {
    if address % size_of::<u64>() as u64 != 0 {
        return Err(EINVAL);
    }
    let mut word = 0;
    // SAFETY: `word` is writable. The call checks that the address is RAM, and catches faults.
    to_result(unsafe { bindings::shim_read_physical(address, &mut word) })?;
    Ok(word)
}
