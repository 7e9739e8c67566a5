// SPDX-License-Identifier: GPL-2.0

use super::{
    apply::{plan_rules, Step},
    live::{paths_by_kind, LiveValue},
    *,
};
use corral_algorithms::speedup::Model;
use corral_control::{builtin, settings};

const SAMPLE: &str = include_str!("../../../../../samples/corral.toml");

fn parse(text: &str) -> Result<File> {
    File::new(toml::parse("f", text)?)
}

/// The wrong line of `text` has a comment, which is how the cause of the error begins.
fn assert_refused(text: &str) {
    let (before, cause) = text.split_once("# ").unwrap();
    let (line, cause) = (before.split('\n').count(), cause.lines().next().unwrap());
    let error = parse(text).err().expect(text).to_string();
    assert!(error.starts_with(&format!("f:{line}: {cause}")), "{error}");
}

#[test]
fn the_sample_sets_nothing_and_shows_every_key() {
    assert!(parse(SAMPLE).unwrap().is_empty && parse("").unwrap().is_empty);
    // As in sshd_config, a setting that is commented out has no space after its #.
    let lines = SAMPLE.lines().filter(|line| !line.starts_with("# "));
    let enabled = Vec::from_iter(lines.map(|line| line.trim_start_matches('#'))).join("\n");
    let file = parse(&enabled).unwrap();
    for setting in &settings::ALL {
        assert_eq!(file.settings[setting.name], setting.default);
    }
    assert!(file::keys().iter().all(|key| file.has(key)));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for text in [
"version = 2 # this is version 2\nnew = 1",
"\nplugn = 'elastic' # unknown key \"plugn\"; the keys here are: version, plugin,",
"plugins = ['elastic'] # plugins must be a table, not a list; to choose",
"plugin = [\n'fair',\n'lfoc'] # fair and lfoc control the same",
"plugin = 'el-astic' # there is no plugin \"el-astic\"",
"scope = 'some' # scope must be one of: attached all, not the string \"some\"",
"watchdog_ms = 499 # watchdog_ms must be a number from 500",
"watchdog_ms = 1e3 # watchdog_ms must be a number from 500",
"self_attach = 'yes' # self_attach must be true or false",
"peak_mbps = 'measure' # peak_mbps must be \"auto\", or a number from 1",
"peak_mbps = 0 # peak_mbps must be",
"peak_machine = 1 # peak_machine must be a string",
"cpus = 4 # cpus must be \"auto\", or CPUs",
"cpus = '3-1' # cpus must be \"auto\", or CPUs",
"cpus = 'none' # cpus must be \"auto\", or CPUs",
"attach = [\n'/a',\n42] # a pid does not outlast",
"exclude = '42' # a pid does not outlast",
"exclude = ['/a/../b'] # \"/a/../b\" has a . or ..",
"[plugins.hsp]\n\nperiod = 1 # hsp has no parameter \"period\"; it has:",
"[plugins.hsp]\nperiod_ms = true # period_ms must be a number",
"[plugins.hsp]\nperiod_ms = -1 # period_ms must be a number",
"[plugins.hsp]\nmodel = 'x' # model, its line 1:",
"[plugins.hsp]\nscope = 'all' # scope is not a parameter of hsp; move it",
"[plugins.elastic]\nmin_threads = 8\nmax_threads = 2 # min_threads (8) is above max_threads (2)",
"[plugin.hsp] # plugin must be a string, not a table",
"plugins.hsp = 1 # hsp must be a table",
    ] {
        assert_refused(text);
    }
    let most = "'/a',\n".repeat(1024);
    assert_refused(&format!("attach = [{most}'/a'] # there may be at most"));
}

fn rules(lines: impl IntoIterator<Item: AsRef<str>>) -> IndexSet<Rule> {
    let parse = |line: &str| Rule::parse(line).unwrap();
    lines.into_iter().map(|line| parse(line.as_ref())).collect()
}

fn values(known: &[settings::Setting], texts: &[(&str, &str)]) -> toml::Table<LiveValue> {
    let value = |name, text| LiveValue::new(text, settings::find(known, name));
    texts
        .iter()
        .map(|&(name, text)| (name.into(), value(name, text)))
        .collect()
}

/// `elastic` with `max_threads` of 6 on the CPUs 0-1, under these rules.
fn live<'a>(lines: impl IntoIterator<Item = &'a str>) -> Live {
    let parameters = values(&builtin::parameters("elastic"), &[("max_threads", "6")]);
    Live {
        active: vec!["elastic".into()],
        paths: paths_by_kind(&rules(lines)),
        settings: values(&settings::ALL, &[("cpus", "0-1"), ("scope", "attached")]),
        peak_machine: String::new(),
        plugins: [("elastic".into(), parameters)].into(),
    }
}

#[test]
fn what_is_printed_reads_back() {
    let (model, odd_path) = (Model::default().to_string(), "/a\\x2d'b \"c\"/é");
    let texts = [
        ("cpus", "3\n"),
        ("self_attach", "1\n"),
        ("scope", "attached\n"),
    ];
    let live = Live {
        active: vec!["hsp".into(), "lfoc".into()],
        settings: values(&settings::ALL, &texts),
        plugins: [("hsp".into(), values(&[], &[("model", &model)]))].into(),
        ..live([&format!("attach {odd_path}"), "attach /b", "attach /c/*"])
    };
    let file = parse(&document::update("f", "", &live).unwrap()).unwrap();
    assert_eq!(file.active, ["hsp", "lfoc"]);
    assert_eq!(file.rules[0].1.resolve().unwrap(), odd_path);
    let settings = format!("{:?}", file.settings);
    assert_eq!(settings, r#"{"cpus": "3", "self_attach": "1"}"#);
    assert_eq!(file.plugins["hsp"].0.parameters()[0].1, model);
}

#[test]
fn json_has_every_key_with_its_type() {
    assert_eq!(
        serde_json::to_string(&live(["borrow /a"])).unwrap(),
        r#"{"plugin":["elastic"],"attach":[],"borrow":["/a"],"exclude":[],"cpus":"0-1","#
            .to_owned()
            + r#""scope":"attached","plugins":{"elastic":{"max_threads":6}}}"#
    );
}

#[test]
fn a_file_that_says_what_is_in_force_stays_as_it_is() {
    let old =
        "\u{feff}# Ours\r\nplugin = 'elastic'\r\nattach = 'a.slice/*' # VMs\r\ncpus = '0,1'\r\n\
               plugins = { elastic = { max_threads = '6' }, hsp = { period_ms = 7 } }\r\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old).unwrap();
    save(file.path(), &live(["attach /a.slice/*"])).unwrap();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), old);
}

#[test]
fn a_saved_peak_is_tied_to_its_machine_unless_the_file_has_it_for_any() {
    let saved = |old, peak, machine: &str| {
        let live = Live {
            settings: values(&settings::ALL, &[("peak_mbps", peak)]),
            peak_machine: machine.into(),
            ..live([])
        };
        let file = parse(&document::update("f", old, &live).unwrap()).unwrap();
        format!("{} on {}", file.settings["peak_mbps"], file.peak_machine)
    };
    let foreign = "peak_mbps = 90\npeak_machine = 'other'";
    assert_eq!(saved("version = 1", "90", "this"), "90 on this");
    assert_eq!(saved("peak_mbps = 80", "90", "this"), "90 on this");
    assert_eq!(saved("peak_mbps = 90", "90", "this"), "90 on ");
    assert_eq!(saved(foreign, "90", "this"), "90 on this");
    assert_eq!(saved(foreign, "auto", ""), "auto on ");
}

#[test]
fn an_update_keeps_comments_and_names_of_units() {
    let old = "\
# Ours
plugin = 'hsp' # for now
attach = [
    # The VMs
    'a.slice/*',
    '/gone', # until May
    '/b' # the last
]
scope = 'all' # a trial

# The end
";
    let expected = "\
# Ours
plugin = [\"elastic\"] # for now
attach = [
    # The VMs
    'a.slice/*',
    # until May
    '/b', # the last
    \"/new\",
]
scope = \"attached\" # a trial
cpus = \"0-1\"

# The end

[plugins.elastic]
max_threads = 6
";
    let live = live(["attach /a.slice/*", "attach /b", "attach /new"]);
    assert_eq!(document::update("f", old, &live).unwrap(), expected);
}

#[test]
fn no_layout_loses_a_comment_or_a_rule() {
    let layouts = [
        SAMPLE,
        "# 1\n# 2",
        "attach = ['/a', '/b', '/c'] # 1",
        "attach = [ # 1\n'/a', # 2\n# 3\n'/b' # 4\n, '/c'] # 5",
        "attach = ['/a', # 1\r\n  '/b', '/c', # 2\r\n# 3\r\n]",
        "attach = [\n# 1\n]\nplugins = { hsp = {} } # 2\n# 3",
        "plugins.hsp.period_ms = 7 # 1\nattach = '/a' # 2",
        "# 1\n[plugins.elastic] # 2\nmax_threads = 2 # 3\n# 4",
    ];
    let all = ["attach /a", "attach /b", "attach /c", "attach /d"];
    let subsets = |old| (0..16).map(move |subset| (old, subset));
    for (old, subset) in layouts.into_iter().flat_map(subsets) {
        let chosen = (0..4).filter(|index| (subset >> index) & 1 == 1);
        let live = live(chosen.map(|index| all[index]));
        let new = document::update("f", old, &live).unwrap();
        let file = parse(&new).unwrap_or_else(|error| panic!("{error}\n{new}"));
        let mut paths = Vec::from_iter(file.rules.iter().map(|rule| rule.1.resolve().unwrap()));
        paths.sort();
        assert_eq!(paths, live.paths["attach"], "{new}");
        let (elastic, _) = &file.plugins["elastic"];
        assert_eq!(elastic.parameters(), [("max_threads".into(), "6".into())]);
        for comment in old.lines().filter_map(|line| line.split_once('#')) {
            assert!(new.contains(&format!("#{}", comment.1)), "{new}");
        }
    }
}

#[test]
fn a_file_that_is_no_configuration_is_not_replaced() {
    let error = document::update("f", "name = 'x'", &live([])).unwrap_err();
    assert!(error.to_string().starts_with("f:1: unknown key"));
}

#[test]
fn only_the_rules_that_differ_change_and_exclusions_leave_no_gap() {
    let old = ["attach /same", "attach /old", "exclude /x/y"];
    let by_hand = ["attach /job_7", "exclude /old"];
    let applied = rules(old.iter().chain(&["attach /detached"]));
    let in_force = rules(old.iter().chain(&by_hand));
    let wanted = rules(["attach /x", "attach /same", "exclude /x/*"]);
    let (steps, kept) = plan_rules(&in_force, &applied, &wanted).unwrap();
    let expected = [
        Step::Remove(applied[1].clone()),
        Step::Add(wanted[2].clone()),
        Step::Remove(applied[2].clone()),
        Step::Add(wanted[0].clone()),
    ];
    assert_eq!(steps, expected);
    assert_eq!(kept, Vec::from_iter(rules(by_hand)));
}

#[test]
fn a_full_set_of_rules_is_replaced_within_the_limit() {
    let many = |name| rules((0..1024).map(|index| format!("exclude /{name}{index}")));
    let (old, new) = (many("old"), many("new"));
    let mut count = old.len();
    for step in plan_rules(&old, &old, &new).unwrap().0 {
        match step {
            Step::Add(_) => count += 1,
            Step::Remove(_) => count -= 1,
        }
        assert!((1023..=1024).contains(&count));
    }
    assert_eq!(count, 1024);
    let (one, none) = (rules(["exclude /a"]), IndexSet::new());
    let error = plan_rules(&one, &none, &new).unwrap_err().to_string();
    assert!(error.contains("1024 rules, and 1 more"), "{error}");
}

#[test]
fn the_rules_of_jobs_are_told_from_standing_ones() {
    let slurm = "attach /system.slice/n7_slurmstepd.scope";
    let is_job = |line: &str| is_for_job(&Rule::parse(line).unwrap());
    assert!(is_job("attach /job_4711") && is_job("attach /lsf/job.12.3/*"));
    assert!(is_job(&format!("{slurm}/sEKNKTV3WPV500")));
    assert!(!is_job(&format!("{slurm}/*")) && !is_job(slurm));
    assert!(!is_job("attach /jobs/*") && !is_job("attach /system.slice/job-runner.service"));
}
