// SPDX-License-Identifier: GPL-2.0

use super::{live::Item, settings::Values, *};
use corral_control::toml;
use corral_sim::policy::{parameters::Kind, speedup::Model};

const SAMPLE: &str = include_str!("../../../../samples/corral.toml");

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
        top: vec![
            Item::list("plugin", &["hsp", "lfoc"], false),
            Item::list("attach", &[odd_path, "/b", "/c/*"], false),
            Item::new("cpus", Some(Values::Cpus(&[])), "3\n", Some("auto")),
            Item::new("self_attach", flag, "1\n", Some("0")),
            Item::new("scope", None, "attached\n", Some("attached")),
        ],
        plugins: vec![("hsp".into(), vec![Item::new("model", None, &model, None)])],
    };
    let file = parse(&live.toml()).unwrap();
    assert_eq!(file.active_plugins(), ["hsp", "lfoc"]);
    assert_eq!(file.rules[0].1.resolve().unwrap(), odd_path);
    let settings = ["cpus", "self_attach", "scope"].map(|it| Some(file.setting(it)?.0));
    assert_eq!(settings, [Some("3"), Some("1"), None]);
    assert_eq!(file.plugins[0].0.parameters()[0].1, model);
}
