// SPDX-License-Identifier: GPL-2.0

//! Names the stray characters that come with text from word processors, web pages and terminals.

/// Says what to type instead, if such a character is why parsing `text` failed at `offset`.
pub(super) fn explain(text: &str, offset: usize) -> Option<String> {
    let (before, after) = text.split_at_checked(offset)?;
    // A string that a curly quote should have closed fails only further on in its line.
    let line = before.rsplit('\n').next().unwrap_or_default();
    let earlier = line
        .chars()
        .rev()
        .filter(|&earlier| is_curly_quote(earlier));
    after.chars().take(1).chain(earlier).find_map(|character| {
        let (name, fix) = describe(character)?;
        Some(format!(
            "the line has {name} (U+{:04X}); {fix}",
            u32::from(character)
        ))
    })
}

fn is_curly_quote(character: char) -> bool {
    matches!(character, '\u{2018}'..='\u{201f}' | '«' | '»')
}

fn describe(character: char) -> Option<(&'static str, &'static str)> {
    const SPACE: &str = "type an ordinary space";
    Some(match character {
        '`' => ("a backtick", "delete a Markdown fence, or type \" or '"),
        '\t' | '\n' | ' '..='~' => return None,
        _ if character.is_ascii() => ("a control character", "delete it"),
        _ if is_curly_quote(character) => ("a curly quote", "type a straight \" or '"),
        '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", SPACE),
        _ if character.is_whitespace() => ("a typographic space", SPACE),
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {
            ("an invisible character", "delete it")
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => ("a dash", "type a hyphen"),
        _ => (
            "a character that is not ASCII",
            "only strings and comments may have one",
        ),
    })
}
