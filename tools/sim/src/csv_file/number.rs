// SPDX-License-Identifier: GPL-2.0

//! Numbers as different countries write them.

/// What may stand between groups of three digits.
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The usual mark of a table whose numbers may be thousands, and so cannot show it.
pub(crate) const NO_DECIMAL_MARK: char = '\0';

/// The decimal mark that most of `cells` use. They must be numbers below 1,000.
pub(crate) fn decimal_mark<'a>(cells: impl Iterator<Item = &'a str> + Clone) -> char {
    let with = |mark| cells.clone().filter(|cell| cell.contains(mark)).count();
    if with(',') > with('.') {
        ','
    } else {
        '.'
    }
}

/// Whether `cell` says that there is no value.
pub(crate) fn is_unknown(cell: &str) -> bool {
    let marks = ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"];
    marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark))
}

/// Reads `cell`, from a file whose decimal mark is usually `usual_mark`.
pub(crate) fn parse(cell: &str, usual_mark: char) -> Result<f64, &'static str> {
    const NOT_A_NUMBER: &str = "is not a number";

    let last_mark = cell.rfind(['.', ',']);
    let (whole, fraction) = match last_mark.map(|at| cell.split_at(at)) {
        // A mark that is repeated can only group digits.
        Some((whole, rest)) if whole.contains(&rest[..1]) => (cell, ""),
        Some((whole, rest)) => {
            if !rest.starts_with(usual_mark) && whole.len() <= 3 && is_grouped(cell) {
                return Err(if usual_mark == NO_DECIMAL_MARK {
                    "may have a decimal mark or a thousands mark; write it like 1500 or 1.5"
                } else {
                    "may have a decimal mark or a thousands mark; write it like the rest"
                });
            }
            (whole, &rest[1..])
        }
        None => (cell, ""),
    };
    if whole.contains(GROUP_MARKS) && !is_grouped(whole) {
        return Err(NOT_A_NUMBER);
    }
    let mut plain = whole.replace(GROUP_MARKS, "");
    if !fraction.is_empty() {
        plain = format!("{plain}.{fraction}");
    }
    let number = plain.parse().ok().filter(|&value| f64::is_finite(value));
    number.ok_or(NOT_A_NUMBER)
}

fn is_grouped(text: &str) -> bool {
    let mut groups = text.split(GROUP_MARKS);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && digits(group))
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_number_is_read_only_if_it_has_one_meaning() {
        for (cell, mark, expected) in [
            ("1.234", '.', Some(1.234)),
            ("1,234", ',', Some(1.234)),
            ("1,234", '.', None),
            ("1.234", ',', None),
            ("0,234", '.', Some(0.234)),
            ("1.5", ',', Some(1.5)),
            ("1.234,5", ',', Some(1234.5)),
            ("1,234.5", '.', Some(1234.5)),
            ("1\u{202f}234,5", ',', Some(1234.5)),
            ("1,234,567", '.', Some(1_234_567.0)),
            ("1,5E-03", ',', Some(0.0015)),
            ("1.2.3", '.', None),
            ("1 2", '.', None),
            ("inf", '.', None),
            (".", '.', None),
        ] {
            assert_eq!(parse(cell, mark).ok(), expected, "{cell}");
        }
    }
}
