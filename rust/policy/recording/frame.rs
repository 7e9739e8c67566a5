// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The header of a recording, and the frame around each record.

use super::{
    encode::{Encode, Writer},
    Entry, VERSION,
};

/// The first bytes of a recording. As in PNG, a transfer as text changes them.
pub const MAGIC: [u8; 12] = *b"\x89CORRAL\0\r\n\x1a\n";
/// [`MAGIC`], and the version as 32 bits.
pub const HEADER: [u8; 16] = {
    let mut header = [0; 16];
    if let Some(magic) = header.first_chunk_mut() {
        *magic = MAGIC;
    }
    if let Some(version) = header.last_chunk_mut() {
        *version = VERSION.to_le_bytes();
    }
    header
};
/// The longest body of a frame.
pub const MOST_BODY_BYTES: usize = 16 << 20;

/// What comes before each body: its length, a checksum of that, and a checksum of the body.
///
/// The first checksum tells a damaged length from a file that was cut short.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Prefix(pub [u8; Self::BYTES]);

impl Prefix {
    /// Its size.
    pub const BYTES: usize = 12;

    /// The prefix that belongs to `body`.
    pub fn of(body: &[u8]) -> Self {
        let length = body.len() as u32;
        let words = [length, crc32(&length.to_le_bytes()), crc32(body)];
        let mut prefix = Self::default();
        let bytes = words.into_iter().flat_map(u32::to_le_bytes);
        for (place, byte) in prefix.0.iter_mut().zip(bytes) {
            *place = byte;
        }
        prefix
    }

    /// The length of the body, unless that is damaged.
    pub fn body_bytes(&self) -> Option<usize> {
        let [a, b, c, d, e, f, g, h, ..] = self.0;
        let is_sound = crc32(&[a, b, c, d]) == u32::from_le_bytes([e, f, g, h]);
        is_sound.then_some(u32::from_le_bytes([a, b, c, d]) as usize)
    }
}

impl Entry<'_> {
    /// The size of its frame as a record of `run`, unless it is too large for one.
    pub fn frame_bytes(&self, run: u64) -> Option<usize> {
        let mut counter = Writer::new(&mut []);
        (run, self).encode(&mut counter);
        let fits = counter.length() <= MOST_BODY_BYTES;
        fits.then_some(counter.length().saturating_add(Prefix::BYTES))
    }

    /// Fills `frame`, whose size is from [`Entry::frame_bytes`].
    pub fn write_frame(&self, run: u64, frame: &mut [u8]) {
        if let Some((prefix, body)) = frame.split_first_chunk_mut() {
            (run, self).encode(&mut Writer::new(body));
            *prefix = Prefix::of(body).0;
        }
    }

    /// Its frame as a record of `run`, unless it is too large for one.
    #[cfg(not(MODULE))]
    pub fn to_frame(&self, run: u64) -> Option<alloc::vec::Vec<u8>> {
        let mut frame = alloc::vec![0; self.frame_bytes(run)?];
        self.write_frame(run, &mut frame);
        Some(frame)
    }
}

/// The CRC-32 of zlib and PNG. The kernel's own is optional, and has no Rust binding.
fn crc32(bytes: &[u8]) -> u32 {
    static TABLE: [u32; 256] = {
        let mut table = [0; 256];
        let (mut rest, mut byte): (&mut [u32], u32) = (&mut table, 0);
        while let [entry, later @ ..] = rest {
            let (mut crc, mut bits) = (byte, 0xff);
            while bits != 0 {
                crc = (crc >> 1) ^ if crc & 1 == 1 { 0xedb8_8320 } else { 0 };
                bits >>= 1;
            }
            *entry = crc;
            (rest, byte) = (later, byte.wrapping_add(1));
        }
        table
    };
    !bytes.iter().fold(u32::MAX, |crc, byte| {
        (crc >> 8) ^ TABLE.get(usize::from(crc as u8 ^ byte)).unwrap_or(&0)
    })
}
