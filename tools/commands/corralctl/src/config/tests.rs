// SPDX-License-Identifier: GPL-2.0

use super::{
    apply::{plan_rules, Step},
    live::Item,
    settings::Values,
    *,
};
use corral_algorithms::speedup::Model;
use corral_policy::parameters::Kind;

const SAMPLE: &str = include_str!("../../../../../samples/corral.toml");

fn parse(text: &str) -> Result<File> {
    File::new(&toml::parse("f", text)?)
}

#[test]
fn the_sample_sets_nothing_and_shows_every_key() {
    assert!(parse(SAMPLE).unwrap().is_empty && parse("").unwrap().is_empty);
    // As in sshd_config, a setting that is commented out has no space after its #.
    let lines = SAMPLE.lines().filter(|it| !it.starts_with("# "));
    let enabled = Vec::from_iter(lines.map(|it| it.trim_start_matches('#'))).join("\n");
    let file = parse(&enabled).unwrap();
    for setting in &settings::ALL {
        assert_eq!(file.setting(setting.name).unwrap().0, setting.default);
    }
    let top = toml::parse("f", &enabled).unwrap();
    assert!(file::keys().iter().all(|key| top.get(key).is_some()));
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (text, start) in [
        ("version = 2\nnew = 1", "f:1: this is version 2"),
        (
            "\nplugn = 'elastic'",
            "f:2: unknown key \"plugn\"; the keys here are: version, plugin,",
        ),
        (
            "plugins = ['elastic']",
            "f:1: plugins must be a table, not a list; to choose",
        ),
        (
            "plugin = [\n'fair',\n'lfoc']",
            "f:3: fair and lfoc control the same",
        ),
        (
            "plugin = 'el-astic'",
            "f:1: there is no plugin \"el-astic\"",
        ),
        (
            "scope = 'some'",
            "f:1: scope must be one of: attached all, not \"some\"",
        ),
        (
            "watchdog_ms = 499",
            "f:1: watchdog_ms must be a number from 500",
        ),
        (
            "watchdog_ms = 1e3",
            "f:1: watchdog_ms must be a number from 500",
        ),
        (
            "self_attach = 'yes'",
            "f:1: self_attach must be true or false",
        ),
        ("cpus = 4", "f:1: cpus must be \"auto\", or CPUs"),
        ("cpus = '3-1'", "f:1: cpus must be \"auto\", or CPUs"),
        ("cpus = 'none'", "f:1: cpus must be \"auto\", or CPUs"),
        ("attach = [\n'/a',\n42]", "f:3: a pid does not outlast"),
        ("exclude = '42'", "f:1: a pid does not outlast"),
        ("exclude = ['/a/../b']", "f:1: \"/a/../b\" has a . or .."),
        (
            "[plugins.hsp]\n\nperiod = 1",
            "f:3: hsp has no parameter \"period\"; it has:\n",
        ),
        (
            "[plugins.hsp]\nperiod_ms = true",
            "f:2: period_ms must be a number",
        ),
        (
            "[plugins.hsp]\nperiod_ms = -1",
            "f:2: period_ms must be a number",
        ),
        (
            "[plugins.hsp]\nmodel = '''\nx\n'''",
            "f:2: model, its line 1: ",
        ),
        (
            "[plugins.hsp]\nscope = 'all'",
            "f:2: scope is not a parameter of hsp; move it",
        ),
        (
            "[plugins.elastic]\nmin_threads = 8\nmax_threads = 2",
            "f:3: min_threads (8) is above max_threads (2)",
        ),
        ("plugins.hsp = 1", "f:1: hsp must be a table"),
    ] {
        let error = parse(text).err().expect(text).to_string();
        assert!(error.starts_with(start), "{text}: {error}");
    }
    let many = format!("attach = [{}]", "'/a',\n".repeat(1025));
    let error = parse(&many).err().unwrap().to_string();
    assert!(error.starts_with("f:1025: there may be at most"));
}

#[test]
fn what_is_printed_reads_back() {
    let (model, odd_path) = (Model::default().to_string(), "/a\\x2d'b \"c\"/é");
    let flag = Some(Values::Of(Kind::Flag));
    let live = Live {
        active: vec!["hsp".into(), "lfoc".into()],
        rules: rules(&[&format!("attach {odd_path}"), "attach /b", "attach /c/*"]),
        settings: vec![
            Item::new("cpus", Some(Values::Cpus(&[])), "3\n", Some("auto")),
            Item::new("self_attach", flag, "1\n", Some("0")),
            Item::new("scope", None, "attached\n", Some("attached")),
        ],
        plugins: vec![("hsp".into(), vec![Item::new("model", None, &model, None)])],
    };
    let file = parse(&document::update("f", "", &live).unwrap()).unwrap();
    assert_eq!(file.active_plugins(), ["hsp", "lfoc"]);
    assert_eq!(file.rules[0].1.resolve().unwrap(), odd_path);
    let settings = ["cpus", "self_attach", "scope"].map(|it| Some(file.setting(it)?.0));
    assert_eq!(settings, [Some("3"), Some("1"), None]);
    assert_eq!(file.plugins[0].0.parameters()[0].1, model);
}

fn rules(lines: &[&str]) -> Vec<Rule> {
    lines
        .iter()
        .map(|line| Rule::parse(line).unwrap())
        .collect()
}

/// `elastic` with `max_threads` of 6 on the CPUs 0-1, under these rules.
fn live(lines: &[&str]) -> Live {
    let max_threads = Item::new("max_threads", None, "6", Some("0"));
    Live {
        active: vec!["elastic".into()],
        rules: rules(lines),
        settings: vec![
            Item::new("cpus", None, "0-1", Some("auto")),
            Item::new("scope", None, "attached", Some("attached")),
        ],
        plugins: vec![("elastic".into(), vec![max_threads])],
    }
}

#[test]
fn a_file_that_says_what_is_in_force_stays_as_it_is() {
    let old =
        "\u{feff}# Ours\r\nplugin = 'elastic'\r\nattach = 'a.slice/*' # VMs\r\ncpus = '0,1'\r\n\
               plugins = { elastic = { max_threads = '6' }, hsp = { period_ms = 7 } }\r\n";
    assert_eq!(
        document::update("f", old, &live(&["attach /a.slice/*"])).unwrap(),
        old
    );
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
    let live = live(&["attach /a.slice/*", "attach /b", "attach /new"]);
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
    for (old, subset) in layouts
        .iter()
        .flat_map(|old| (0..16).map(move |subset| (old, subset)))
    {
        let chosen = (0..4)
            .filter(|index| (subset >> index) & 1 == 1)
            .map(|index| all[index]);
        let live = live(&Vec::from_iter(chosen));
        let new = document::update("f", old, &live).unwrap();
        let file = parse(&new).unwrap_or_else(|error| panic!("{error}\n{new}"));
        let mut paths = Vec::from_iter(file.rules.iter().map(|rule| rule.1.resolve().unwrap()));
        paths.sort();
        assert_eq!(paths, live.paths("attach"), "{new}");
        assert_eq!(
            file.plugins[0].0.parameters(),
            [("max_threads".into(), "6".into())]
        );
        for comment in old.lines().filter_map(|line| line.split_once('#')) {
            assert!(new.contains(&format!("#{}", comment.1)), "{new}");
        }
    }
}

#[test]
fn a_file_that_is_no_configuration_is_not_replaced() {
    let error = document::update("f", "name = 'x'", &live(&[])).unwrap_err();
    assert!(error.to_string().starts_with("f:1: unknown key"));
}

#[test]
fn only_the_rules_that_differ_change_and_exclusions_leave_no_gap() {
    let applied = rules(&[
        "attach /same",
        "attach /old",
        "exclude /x/y",
        "attach /detached",
    ]);
    let in_force = [&applied[..3], &rules(&["attach /job_7", "exclude /old"])].concat();
    let wanted = rules(&["attach /x", "attach /same", "exclude /x/*"]);
    let (steps, kept) = plan_rules(&in_force, &applied, &wanted).unwrap();
    let expected = [
        Step::Remove(applied[1].clone()),
        Step::Add(wanted[2].clone()),
        Step::Remove(applied[2].clone()),
        Step::Add(wanted[0].clone()),
    ];
    assert_eq!(steps, expected);
    assert_eq!(kept, in_force[3..]);
}

#[test]
fn a_full_set_of_rules_is_replaced_within_the_limit() {
    let many = |name: &str| {
        Vec::from_iter((0..1024).map(|n| Rule::parse(&format!("exclude /{name}{n}")).unwrap()))
    };
    let (old, new) = (many("old"), many("new"));
    let mut count = old.len();
    for step in plan_rules(&old, &old, &new).unwrap().0 {
        count = if matches!(step, Step::Add(_)) {
            count + 1
        } else {
            count - 1
        };
        assert!((1023..=1024).contains(&count));
    }
    assert_eq!(count, 1024);
    let error = plan_rules(&old[..1], &[], &new).unwrap_err().to_string();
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
