// SPDX-License-Identifier: GPL-2.0

use super::*;

#[test]
fn every_entry_knows_its_line() {
    let text =
        "\u{feff}a = [\r\n 1,\r\n 2]\r\n[b.c]\r\nd.e = '''\r\nx\r\n'''\r\n[[f]]\r\n[[f]]\r\n";
    let file = parse("t", text).unwrap();
    let lines = |key| {
        Vec::from_iter(
            file.get(key)
                .unwrap()
                .one_or_many()
                .iter()
                .map(|it| it.place.line),
        )
    };
    assert_eq!(
        [lines("a"), lines("b"), lines("f")],
        [vec![2, 3], vec![4], vec![8, 9]]
    );
    let deep = ["b", "c", "d", "e"]
        .iter()
        .fold(&file, |it, key| it.get(key).unwrap());
    assert_eq!((deep.place.line, deep.text().unwrap()), (5, "x\n"));
}

#[test]
fn errors_have_a_line_and_no_control_characters() {
    let error = parse("t", "a = 1\n\na = 2").unwrap_err().to_string();
    assert!(
        error.starts_with("t:3: this is not valid TOML: duplicate"),
        "{error}"
    );
    let file = parse("t", "a = 1\n\"\\u001b\" = 2").unwrap();
    assert_eq!(
        file.allow_only(&["a"]).unwrap_err().to_string(),
        "t:2: unknown key \"\\u{1b}\"; the keys here are: a"
    );
}

#[test]
fn endless_input_and_nesting_are_refused() {
    let error = read(Path::new("/dev/zero")).unwrap_err();
    assert!(error.to_string().contains("larger than the limit"));
    assert!(parse("t", &format!("a = {}", "[".repeat(100_000))).is_err());
}

#[test]
fn a_typographic_character_is_named() {
    for (line, name) in [
        ("a\u{a0}= 1", "no-break space (U+00A0)"),
        ("a =\u{a0}1", "no-break space"),
        ("\u{a0}\u{a0}a = 1", "no-break space"),
        ("a = 1\u{a0}# why", "no-break space"),
        ("a = [1,\u{202f}2]", "no-break space"),
        ("[t]\u{a0}", "no-break space"),
        ("a = “x”", "curly quote (U+201C)"),
        ("a = [‘x’]", "curly quote"),
        ("a = \"x”", "curly quote (U+201D)"),
        ("a = [\"x”, \"y\"]", "curly quote (U+201D)"),
        ("a = –1", "dash"),
        ("a\u{200b} = 1", "invisible character"),
    ] {
        let error = parse("t", &format!("# “fine”\n{line}\n"))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("t:2: ") && error.contains(name),
            "{line}: {error}"
        );
    }
    let unrelated = parse("t", "a = x # “fine”").unwrap_err().to_string();
    assert!(!unrelated.contains("curly"), "{unrelated}");
    assert!(parse("t", "a = '“x”\u{a0}'").is_ok());
}
