// SPDX-License-Identifier: GPL-2.0

//! The numbers of the model-specific registers that Corral uses.

use super::capabilities::MAX_CLASSES;

pub(crate) const QM_EVTSEL: u32 = 0xc8d;
pub(crate) const QM_CTR: u32 = 0xc8e;
pub(crate) const PQR_ASSOC: u32 = 0xc8f;
/// Each of these three is the first of a block, with one register for each class of service.
pub(crate) const L3_MASK_0: u32 = 0xc90;
pub(crate) const DELAY_0: u32 = 0xd50;
pub(crate) const LIMIT_0: u32 = 0xc000_0200;
pub(crate) const RMID_SNC_CONFIG: u32 = 0xca0;
pub(crate) const L3_QOS_EXT_CFG: u32 = 0xc000_03ff;

pub(crate) const FEEDBACK_PTR: u32 = 0x17d0;
pub(crate) const FEEDBACK_CONFIG: u32 = 0x17d1;
pub(crate) const THREAD_FEEDBACK_CHAR: u32 = 0x17d2;
pub(crate) const THREAD_CONFIG: u32 = 0x17d4;

pub(super) fn is_writable(register: u32) -> bool {
    let is_in_block = |first: u32| (first..first + MAX_CLASSES).contains(&register);
    matches!(
        register,
        QM_EVTSEL | PQR_ASSOC | FEEDBACK_CONFIG | THREAD_CONFIG
    ) || [L3_MASK_0, DELAY_0, LIMIT_0].into_iter().any(is_in_block)
}
