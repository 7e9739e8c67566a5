// SPDX-License-Identifier: GPL-2.0

use super::*;

const HEAD: &str = "version = 1\n[[program]]\ncommand = 'true'\n";
const SERVICE: &str = "[service]\ncommand = 'server'\nready = 'ping'\n";
const LOAD: &str = "[load]\ncommand = 'client'\nlatency = '{p50} {p99}'\n";

fn parse(text: &str) -> Result<Workload> {
    Workload::from_toml("w".into(), &toml::parse("w", text)?)
}

fn assert_refused(text: &str, expected: &str) {
    let error = parse(text).err().expect(text).to_string();
    assert!(error.starts_with(expected), "{text}\ngave: {error}");
}

#[test]
fn the_sample_is_valid() {
    let workload = Workload::read(Path::new("../../../samples/workload.toml")).unwrap();
    let names = Vec::from_iter(workload.variants.iter().map(|it| &it.name));
    assert_eq!(names, ["stock", "elastic", "elastic-fast"]);
    let parameters = workload.variants[2].plugins[0].parameters();
    assert_eq!(parameters, [("period_ms".into(), "20".into())]);
}

#[test]
fn the_sample_with_a_service_is_valid() {
    let workload = Workload::read(Path::new("../../../samples/workload-service.toml")).unwrap();
    assert_eq!(workload.percentiles(), ["p50", "p95", "p99"]);
}

#[test]
fn programs_borrow_by_default_only_beside_a_service() {
    let borrows = |text: String| parse(&text).unwrap().programs[0].borrow;
    assert!(!borrows(HEAD.into()));
    assert!(borrows(format!("{HEAD}borrow = true")));
    assert!(borrows(format!("borrow = true\n{HEAD}")));
    assert!(borrows(format!("{HEAD}{SERVICE}{LOAD}")));
    assert!(!borrows(format!("{HEAD}borrow = false\n{SERVICE}{LOAD}")));
}

#[test]
fn a_service_shares_the_files_settings_but_always_lends() {
    let top = "borrow = true\npreload = true\ndir = 'top'\ntimeout_s = 9";
    let workload = parse(&format!("{top}\n{HEAD}{SERVICE}dir = 'own'\n{LOAD}")).unwrap();
    let service = workload.service.unwrap();
    let summaries = service.commands().map(|program| {
        assert!(!program.borrow && !program.preload);
        let (directory, _) = program.directory.as_ref().unwrap();
        format!("{} {directory}", program.command.0.first_word())
    });
    assert_eq!(summaries, ["server own", "ping own", "client top"]);
    assert_eq!(service.ready.timeout.as_secs(), 60);
    assert_eq!(service.load.timeout.as_secs(), 9);
}

#[test]
fn a_wrong_service_is_refused_with_its_line() {
    let both = format!("{SERVICE}{LOAD}");
    for (text, expected) in [
        (SERVICE.into(), "w:4: the service has no load generator"),
        (LOAD.into(), "w:4: the load has nothing to drive"),
        ("borrow = 1".into(), "w:4: borrow must be true or false"),
        (
            both.replace("[service]", "[[service]]"),
            "w:4: service must be a table",
        ),
        (both.replace("ready", "#"), "w:4: the key ready is missing"),
        (both.replace("'ping'", "5"), "w:6: ready must be a string"),
        (
            format!("{SERVICE}copies = 2\n{LOAD}"),
            "w:7: unknown key \"copies\"",
        ),
        (
            format!("{SERVICE}ready_timeout_s = 0\n{LOAD}"),
            "w:7: ready_timeout_s must be from 1",
        ),
        (
            both.replace("latency", "#"),
            "w:7: the key latency is missing",
        ),
        (both.replace("{p99}", ""), "w:9: latency must mark"),
        (
            format!("{both}borrow = true"),
            "w:10: unknown key \"borrow\"",
        ),
    ] {
        assert_refused(&format!("{HEAD}{text}"), expected);
    }
}

#[test]
fn the_defaults_are_the_method_and_every_plugin() {
    let workload = parse(HEAD).unwrap();
    assert_eq!((workload.repeats, workload.runs), (5, 3));
    let (stock, others) = workload.variants.split_first().unwrap();
    assert!(stock.plugins.is_empty() && !stock.is_optional);
    assert!(others.iter().all(|it| it.is_optional));
    assert!(others.iter().any(|it| it.name == "fair"));
}

#[test]
fn a_program_overrides_what_the_file_shares() {
    let text = "version = 1\ncpus = '0-1'\ntimeout_s = 9\nenv = { A = 1, B = 'b' }\n\
        [[program]]\ncommand = ['/bin/x', 'y z']\ncopies = 2\n\
        [[program]]\ncommand = 'y | z'\ncpus = '3'\npreload = false\nenv.A = '2'";
    let workload = parse(text).unwrap();
    let summaries = workload.programs.iter().map(|it| {
        let (cpus, seconds) = (it.cpus.as_ref().unwrap().0, it.timeout.as_secs());
        let (_, a) = it.environment.iter().rfind(|it| it.0 == "A").unwrap();
        format!("{} {cpus} {seconds} {} {a}", it.name, it.preload)
    });
    assert_eq!(
        Vec::from_iter(summaries),
        ["x 0-1 9 true 1", "y 3 9 false 2"]
    );
    let members = workload
        .members()
        .into_iter()
        .map(|it| (it.program, it.copy));
    assert_eq!(Vec::from_iter(members), [(0, 1), (0, 2), (1, 1)]);
}

#[test]
fn a_wrong_file_is_refused_with_its_line() {
    for (text, expected) in [
        ("", "w:1: the version is missing"),
        (
            "new = 1\nversion = 2",
            "w:2: this corralctl reads workloads of version 1, not 2",
        ),
        ("version = 1", "w:1: there is no program"),
        ("version = 1\nrepeat = 1", "w:2: unknown key \"repeat\""),
        (
            "version = 1\nrepeats = 0",
            "w:2: repeats must be from 1 to 100, not 0",
        ),
        (
            "version = 1\n[[program]]",
            "w:2: the key command is missing",
        ),
        (
            "version = 1\n[[program]]\ncommand = []",
            "w:3: the command is empty",
        ),
        (
            "version = 1\n[[program]]\ncommand = ['a',\n1]",
            "w:4: each word of a command",
        ),
        (
            "version = 1\n[[program]]\ncommand = \"a\\u0000\"",
            "w:3: no program can take a NUL",
        ),
    ] {
        assert_refused(text, expected);
    }
}

#[test]
fn a_wrong_program_is_refused_with_its_line() {
    for (text, expected) in [
        ("copies = -1", "w:4: copies must be from 1 to 1024"),
        ("cpus = '3-1'", "w:4: cpus is a list such as"),
        ("cpus = ''", "w:4: cpus is a list such as"),
        ("name = ' '", "w:4: a name has from 1 to 64"),
        (
            "env = { 'a=b' = 'c' }",
            "w:4: \"a=b\" cannot name a variable",
        ),
        (
            "[[program]]\ncommand = ['true']",
            "w:4: two programs are called \"true\"",
        ),
        (
            "[[program]]\ncommand = 'a'\ncopies = 1024",
            "w:4: a mix has at most 1024",
        ),
    ] {
        assert_refused(&format!("{HEAD}{text}"), expected);
    }
}

#[test]
fn a_wrong_variant_is_refused_with_its_line() {
    for (text, expected) in [
        ("[]", "w:4: stock Linux always runs"),
        ("'../x'", "w:5: there is no plugin"),
        (
            "['fair',\n'lfoc']",
            "w:6: fair and lfoc control the same resource",
        ),
        (
            "'hsp'\n[[variant]]\nplugins = 'hsp'",
            "w:6: two variants are called",
        ),
        (
            "'hsp'\nparameters.period = 1",
            "w:6: hsp has no parameter \"period\"",
        ),
        ("'hsp'\nparameters.period_ms = true", "w:6: period_ms"),
        (
            "'hsp'\nparameters.hsp.period_ms = 0",
            "w:6: period_ms must be a number from 1",
        ),
        (
            "'hsp'\nparameters.dc.period_ms = 1",
            "w:6: \"dc\" is not among",
        ),
        (
            "['hsp', 'lfoc']\nparameters.period_ms = 1",
            "w:6: say whose parameter",
        ),
    ] {
        assert_refused(&format!("{HEAD}[[variant]]\nplugins = {text}"), expected);
    }
}
