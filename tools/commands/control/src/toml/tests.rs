// SPDX-License-Identifier: GPL-2.0

use super::*;

fn refusal(text: &str) -> String {
    parse("t", text).err().expect(text).to_string()
}

#[test]
fn every_value_has_its_line() {
    let text =
        "\u{feff}a = [\r\n 1,\r\n 2]\r\n[b.c]\r\nd.e = '''\r\nx\r\n'''\r\n[[f]]\r\n[[f]]\r\n";
    let document = parse("t", text).unwrap();
    for (key, lines) in [("a", &[2, 3][..]), ("b", &[4]), ("f", &[8, 9])] {
        for (line, location) in document.at(key).zip(lines) {
            assert_eq!(location.to_string(), format!("t:{line}"));
        }
    }
    let deep = document.at("b").at("c").at("d").at("e").must_be("1");
    assert_eq!(
        deep.to_string(),
        "t:5: e must be 1, not the string \"x\\n\""
    );
}

#[test]
fn errors_have_a_line_and_no_control_characters() {
    assert!(refusal("a = 1\n\na = 2").starts_with("t:3: this is not valid TOML: duplicate"));
    assert!(refusal("\na =").ends_with("t:2: this is not valid TOML: the line is incomplete"));
    let document = parse("t", "a = 1\n\"\\u001b\" = 2").unwrap();
    assert_eq!(
        document.at("\u{1b}").unknown_key("a").to_string(),
        "t:2: unknown key \"\\u{1b}\"; the keys here are: a"
    );
}

#[test]
fn lone_carriage_returns_end_lines() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "# Old Mac\ra = 1\rb = 2\r").unwrap();
    let table: Table<u8> = read(file.path()).unwrap().decode().unwrap();
    assert_eq!((table["a"], table["b"]), (1, 2));
}

#[test]
fn endless_input_and_nesting_are_refused() {
    let error = read(Path::new("/dev/zero")).err().unwrap();
    assert!(error.to_string().contains("larger than 1 MiB"));
    assert!(refusal(&format!("a = {}", "[".repeat(100_000))).starts_with("t:1: "));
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
        ("```toml", "Markdown fence"),
        ("a\u{200b} = 1", "invisible character"),
        ("# \u{1b}[0m", "control character (U+001B)"),
    ] {
        let error = refusal(&format!("# “fine”\n{line}\n"));
        assert!(
            error.starts_with("t:2: ") && error.contains(name),
            "{line}: {error}"
        );
    }
    let unrelated = refusal("a = x # “fine”");
    assert!(!unrelated.contains("curly"), "{unrelated}");
    assert!(parse("t", "a = '“x”\u{a0}'").is_ok());
}
