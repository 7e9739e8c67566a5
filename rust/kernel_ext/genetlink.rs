// SPDX-License-Identifier: GPL-2.0

//! Membership of a multicast group of generic netlink, for drivers that work only for listeners.
//!
//! Everything here takes generic netlink's locks. Their holders may wait for nearly any other lock,
//! that of CPU hotplug included.

use crate::bindings;
use core::iter;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
};

// From `include/uapi/linux/netlink.h` and `genetlink.h`.
const NLM_F_REQUEST: u16 = 1;
const NLA_TYPE_MASK: u16 = 0x3fff;
const GENL_ID_CTRL: u16 = 0x10;
const GENL_NAMSIZ: usize = 16;
const CTRL_CMD_GETFAMILY: u8 = 3;
const CTRL_ATTR_FAMILY_NAME: u16 = 2;
const CTRL_ATTR_MCAST_GROUPS: u16 = 7;
const CTRL_ATTR_MCAST_GRP_NAME: u16 = 1;
const CTRL_ATTR_MCAST_GRP_ID: u16 = 2;

/// The sizes of `nlmsghdr` with `genlmsghdr`, and of `nlattr`.
const HEADER_BYTES: usize = 20;
const ATTRIBUTE_HEADER_BYTES: usize = 4;
const MAX_REPLY_BYTES: usize = 4096;

/// A message that asks for the description of a family. It has no padding.
#[derive(Default)]
#[repr(C)]
struct FamilyRequest {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
    command: u8,
    version: u8,
    reserved: u16,
    name_length: u16,
    name_kind: u16,
    name: [u8; GENL_NAMSIZ],
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// The type and the payload of each attribute in `bytes`.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    iter::from_fn(move || {
        let (length, kind) = (usize::from(u16_at(bytes, 0)?), u16_at(bytes, 2)?);
        let payload = bytes.get(ATTRIBUTE_HEADER_BYTES..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((kind & NLA_TYPE_MASK, payload))
    })
}

fn attribute(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes).find_map(|(kind, payload)| (kind == wanted).then_some(payload))
}

/// Finds the group `name` in the controller's `reply`, which may also be an error.
fn find_group(reply: &[u8], name: &CStr) -> Option<u32> {
    if u16_at(reply, core::mem::offset_of!(FamilyRequest, kind))? != GENL_ID_CTRL {
        return None;
    }
    let groups = attribute(reply.get(HEADER_BYTES..)?, CTRL_ATTR_MCAST_GROUPS)?;
    let name = Some(name.to_bytes_with_nul());
    let (_, group) =
        attributes(groups).find(|(_, group)| attribute(group, CTRL_ATTR_MCAST_GRP_NAME) == name)?;
    let id = attribute(group, CTRL_ATTR_MCAST_GRP_ID)?;
    Some(u32::from_ne_bytes(*id.first_chunk()?))
}

/// A socket in the initial network namespace. Dropping it leaves the groups that it has joined.
///
/// # Invariants
///
/// We own the socket.
pub struct Socket(*mut c_void);

// SAFETY: Any thread may use or release a socket.
unsafe impl Send for Socket {}

impl Socket {
    /// Opens one.
    pub fn open() -> Result<Self> {
        // SAFETY: It has no preconditions beyond a context that may sleep.
        // INVARIANT: The new socket is ours.
        Ok(Self(from_err_ptr(unsafe { bindings::shim_genl_open() })?))
    }

    /// The id of the multicast `group` of `family`, or `ENOENT`. Ask before joining any group.
    pub fn group_id(&mut self, family: &CStr, group: &CStr) -> Result<u32> {
        let mut request = FamilyRequest {
            length: size_of::<FamilyRequest>() as u32,
            kind: GENL_ID_CTRL,
            flags: NLM_F_REQUEST,
            command: CTRL_CMD_GETFAMILY,
            name_length: (ATTRIBUTE_HEADER_BYTES + GENL_NAMSIZ) as u16,
            name_kind: CTRL_ATTR_FAMILY_NAME,
            ..FamilyRequest::default()
        };
        let family = family.to_bytes_with_nul();
        let name = request.name.get_mut(..family.len()).ok_or(EINVAL)?;
        name.copy_from_slice(family);
        let mut reply = KVec::from_elem(0u8, MAX_REPLY_BYTES, GFP_KERNEL)?;
        // SAFETY: The socket is valid, and each buffer has the size that is given with it.
        let length = unsafe {
            bindings::shim_genl_ask(
                self.0,
                (&raw const request).cast(),
                size_of_val(&request),
                reply.as_mut_ptr().cast(),
                reply.len(),
            )
        };
        to_result(length)?;
        reply.truncate(length as usize);
        find_group(&reply, group).ok_or(ENOENT)
    }

    /// Joins a multicast group. Its messages are never read: a few stay queued, and later ones are
    /// dropped.
    pub fn join(&mut self, group_id: u32) -> Result {
        // SAFETY: The socket is valid.
        to_result(unsafe { bindings::shim_genl_join(self.0, group_id) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: We own the socket, and do not use it again.
        unsafe { bindings::shim_genl_close(self.0) };
    }
}
