// SPDX-License-Identifier: GPL-2.0

use super::*;
use crate::fixtures::parse;

const HEAD: &str = "version = 1\n[[program]]\ncommand = 'true'\n";
const SERVICE: &str = "[service]\ncommand = 'server'\nready = 'ping'\n";
const LOAD: &str = "[load]\ncommand = 'client'\nlatency = '{p50} {p99}'\n";

/// The wrong line of `text` has a comment, which is how the cause of the error begins.
fn assert_refused(text: &str) {
    let (before, cause) = text.split_once("# ").unwrap();
    let (line, cause) = (before.split('\n').count(), cause.lines().next().unwrap());
    let error = parse(text).err().expect(text).to_string();
    assert!(error.starts_with(&format!("w:{line}: {cause}")), "{error}");
}

#[test]
fn the_sample_is_valid() {
    let workload = Workload::read(Path::new("../../../samples/workload.toml")).unwrap();
    let names = Vec::from_iter(workload.variants.iter().map(|variant| &variant.name));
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
    for text in [
        SERVICE.replace("]", "] # the service has no load generator"),
        LOAD.replace("]", "] # the load has nothing to drive"),
        both.replace("[service]", "[[service]] # service must be a table"),
        format!("[service] # the key ready is missing\ncommand = 'a'\n{LOAD}"),
        both.replace("'ping'", "5 # ready must be a string"),
        format!("{SERVICE}copies = 2 # unknown key \"copies\"\n{LOAD}"),
        format!(
            "{SERVICE}ready_timeout_s = 0 # ready_timeout_s must be a whole number from 1\n{LOAD}"
        ),
        format!("{SERVICE}[load] # the key latency is missing\ncommand = 'a'"),
        both.replace("{p99}'", "' # latency must mark"),
        format!("{both}borrow = true # unknown key \"borrow\""),
    ] {
        assert_refused(&format!("{HEAD}{text}"));
    }
}

#[test]
fn the_defaults_are_the_method_and_every_plugin() {
    let workload = parse(HEAD).unwrap();
    assert_eq!((workload.repeats, workload.runs), (5, 3));
    let (stock, others) = workload.variants.split_first().unwrap();
    assert!(stock.plugins.is_empty() && !stock.is_optional);
    assert!(others.iter().all(|variant| variant.is_optional));
    assert!(others.iter().any(|variant| variant.name == "fair"));
}

#[test]
fn a_program_overrides_what_the_file_shares() {
    let text = "version = 1\ncpus = '0-1'\ntimeout_s = 9\nenv = { A = 1, B = 'b' }\n\
        [[program]]\ncommand = ['/bin/x', 'y z']\ncopies = 2\n\
        [[program]]\ncommand = 'y | z'\ncpus = '3'\npreload = false\nenv.A = '2'";
    let workload = parse(text).unwrap();
    let summaries = Vec::from_iter(workload.programs.iter().map(|program| {
        let (cpus, location) = program.cpus.as_ref().unwrap();
        let (name, preload, timeout) = (&program.name, program.preload, program.timeout);
        let a = &program.environment["A"];
        format!("{name} {cpus} {location} {timeout:?} {preload} {a}")
    }));
    assert_eq!(summaries, ["x 0-1 w:2 9s true 1", "y 3 w:10 9s false 2"]);
    let members = workload.members().into_iter();
    let members = members.map(|Member { program, copy }| (program, copy));
    assert_eq!(Vec::from_iter(members), [(0, 1), (0, 2), (1, 1)]);
}

#[test]
fn dotted_keys_make_tables_too() {
    let text = "version = 1\nprogram.command = 'x'\nvariant.plugins = 'hsp'";
    let workload = parse(text).unwrap();
    assert_eq!(workload.variant_names(), "stock, hsp");
    assert_eq!(workload.variants[1].location.to_string(), "w:3");
}

#[test]
fn a_wrong_file_is_refused_with_its_line() {
    for text in [
        "# the version is missing",
        "new = 1\nversion = 2 # this is version 2",
        "version = 1 # there is no program",
        "version = 1\nrepeat = 1 # unknown key \"repeat\"",
        "version = 1\nrepeats = 0 # repeats must be a whole number from 1 to 100, not 0",
        "version = 1\n[[program]] # the key command is missing",
        "version = 1\n[[program]]\ncommand = [] # the command is empty",
        "version = 1\n[[program]]\ncommand = ['a',\n1] # each word of a command",
        "version = 1\n[[program]]\ncommand = \"a\\u0000\" # no program can take a NUL",
    ] {
        assert_refused(text);
    }
}

#[test]
fn a_wrong_program_is_refused_with_its_line() {
    for text in [
        "copies = -1 # copies must be a whole number from 1 to 1024",
        "env = 2027-01-04 # no key takes a date",
        "borrow = 1 # borrow must be true or false",
        "dir.x = 1 # dir must be a string, not a table",
        "cpus = '3-1' # cpus must be CPUs such as",
        "cpus = '' # cpus must be CPUs such as",
        "name = ' ' # a name has from 1 to 64",
        "env = { 'a=b' = 'c' } # \"a=b\" cannot name a variable",
        "[[program]] # two programs are called \"true\"\ncommand = ['true']",
        "[[program]] # a mix has at most 1024\ncommand = 'a'\ncopies = 1024",
    ] {
        assert_refused(&format!("{HEAD}{text}"));
    }
}

#[test]
fn a_wrong_variant_is_refused_with_its_line() {
    for text in [
        "'../x' # there is no plugin",
        "['fair',\n'lfoc'] # fair and lfoc control the same resource",
        "'hsp'\n[[variant]] # two variants are called\nplugins = 'hsp'",
        "'hsp'\nparameters.period = 1 # hsp has no parameter \"period\"",
        "'hsp'\nparameters.period_ms = true # period_ms",
        "'hsp'\nparameters.hsp.period_ms = 0 # period_ms must be a number from 1",
        "'hsp'\nparameters.dc.period_ms = 1 # \"dc\" is not among",
        "['hsp', 'lfoc']\nparameters.period_ms = 1 # say whose parameter",
    ] {
        assert_refused(&format!("{HEAD}[[variant]]\nplugins = {text}"));
    }
    assert_refused(&format!(
        "{HEAD}[[variant]] # stock Linux always runs\nplugins = []"
    ));
}
