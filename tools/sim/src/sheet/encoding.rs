// SPDX-License-Identifier: GPL-2.0

//! The encodings in which Windows and spreadsheets save text.

/// What Windows-1252 has from 0x80 to 0x9f. The rest of it is Latin-1.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

/// The text in `bytes`, without a byte-order mark.
pub(super) fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let text = match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("it is a workbook or an archive; save it as CSV")
        }
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) if bytes.starts_with("\u{feff}".as_bytes()) => {
                return Err("it is marked as UTF-8, but is not")
            }
            Err(_) => bytes.iter().map(|&byte| windows_1252(byte)).collect(),
        },
    };
    if text.contains('\0') {
        return Err("it is not text; save it as CSV in UTF-8");
    }
    // DOS programs end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\x1a');
    Ok(text.into())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    let units = bytes.chunks_exact(2).map(|it| unit([it[0], it[1]]));
    let text = char::decode_utf16(units).collect::<Result<_, _>>().ok();
    text.filter(|_| bytes.len() % 2 == 0)
        .ok_or("it starts as UTF-16, but is not; save it as CSV in UTF-8")
}

fn windows_1252(byte: u8) -> char {
    let special = (byte.checked_sub(0x80)).and_then(|it| WINDOWS_1252.chars().nth(it.into()));
    special.unwrap_or(byte.into())
}
