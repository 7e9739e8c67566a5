// SPDX-License-Identifier: GPL-2.0

use super::{state::Page, *};
use crate::snapshot::samples::{
    allotment, application, cpus, desktop, machine, manual, server, HOSTILE,
};
use ratatui::crossterm::event::KeyCode;

fn showing(snapshot: Snapshot) -> UiState {
    let mut ui = UiState::new(Order::Activity, false);
    ui.show(snapshot);
    ui
}

fn screen(ui: &mut UiState, width: usize, height: usize) -> String {
    let lines = frame::lines(ui, width, height);
    assert_eq!(lines.len(), height);
    assert!(lines.iter().all(|line| line.width() <= width));
    text::unstyled(lines)
}

#[track_caller]
fn assert_shows(frame: &str, expected: &str) {
    assert!(frame.contains(expected), "no {expected:?} in\n{frame}");
}

#[test]
fn a_small_machine_is_shown_as_in_the_manual() {
    let frame = frame::plain(&mut showing(desktop()), 84);
    let indented = Vec::from_iter(frame.lines().map(|line| format!("    {line}"))).join("\n");
    let manual = manual();
    assert!(manual.contains(&indented), "\n{indented}");
}

#[test]
fn each_core_says_whose_it_is_without_colour() {
    let mut snapshot = machine(1, 6);
    let claims = [("0,3-4", "0-1"), ("3-4", "2-3"), ("", "2")];
    for (id, (given, running)) in (0..).zip(claims) {
        let mut application = application(id, "x");
        (application.cpus, application.running_cpus) = (cpus(given), cpus(running));
        application.confined = true;
        snapshot.applications.push(application);
    }
    assert_shows(&screen(&mut showing(snapshot), 27, 12), " 0-5 A a + b = ·");
}

#[test]
fn a_reserved_core_is_not_shown_as_owned() {
    let mut snapshot = machine(1, 6);
    let mut lender = application(0, "x");
    (lender.cpus, lender.running_cpus) = (cpus("0-1"), cpus("1-2"));
    snapshot.applications.push(lender);
    let mut ui = showing(snapshot);
    assert_shows(&screen(&mut ui, 27, 12), "group 0  ~    a    a");
    assert_shows(&screen(&mut ui, 80, 24), "~ for A");
}

#[test]
fn all_of_256_cpus_and_16_caches_fit_an_ordinary_terminal() {
    let frame = screen(&mut showing(server()), 80, 24);
    assert_shows(&frame, "AAAAABBBBBCCCCC·");
    assert!(!frame.contains("for all"), "{frame}");
    assert_shows(&frame, " 0 A━━━━━B━━C━");
    assert_shows(&frame, "30 #━━━━━#━━#━");
    assert_shows(&frame, "of 3048 by activity");
}

#[test]
fn an_application_shows_on_every_cache_that_it_uses() {
    let mut snapshot = machine(3, 2);
    let mut wide = application(1, "wide");
    wide.allotments = vec![allotment(0, 0x3, 0), allotment(2, 0x7f0, 0)];
    wide.running_cpus = cpus("0,2,4");
    snapshot.applications.push(wide);
    let frame = frame::plain(&mut showing(snapshot), 60);
    assert_shows(&frame, "cache 0  ▆▆·········  2  A wide");
    assert_shows(&frame, "cache 2  ····▆▆▆▆▆▆▆  7  A wide");
    assert_shows(&frame, "cache 4  ▆▆▆▆▆▆▆▆▆▆▆ 11  A wide");
}

#[test]
fn names_stay_text_and_no_size_breaks_a_frame() {
    let mut hostile = desktop();
    for application in &mut hostile.applications {
        application.name.0 = [HOSTILE.repeat(9).as_bytes(), b"\xff"].concat();
        application.class = Some(HOSTILE.into());
    }
    (hostile.plugins, hostile.scope) = (vec![HOSTILE.into()], HOSTILE.into());
    (hostile.state, hostile.last_exit) = ("failed".into(), HOSTILE.into());
    hostile.events.insert(HOSTILE.into(), 1);
    for snapshot in [hostile, machine(0, 0), machine(1, 1024)] {
        let mut ui = showing(snapshot);
        keys::handle(KeyCode::End, &mut ui);
        for page in [Page::Overview, Page::Cores, Page::Caches, Page::Help] {
            ui.page = page;
            for width in (0..45).chain([80, 500]) {
                for height in [0, 1, 2, 5, 8, 9, 24] {
                    let frame = screen(&mut ui, width, height);
                    assert!(!frame.contains(['\x1b', '\u{9b}', '\u{202e}']), "{frame}");
                }
            }
        }
    }
}

#[test]
fn wide_characters_keep_the_columns_straight() {
    let mut snapshot = machine(1, 2);
    snapshot.applications = vec![application(1, "漢字".repeat(20)), application(2, "ascii")];
    for width in 60..64 {
        let frame = frame::plain(&mut showing(snapshot.clone()), width);
        let starts = frame.lines().filter_map(|line| line.split_once("rigid"));
        let starts = Vec::from_iter(starts.map(|(before, _)| text::width_of(before)));
        assert!(starts.len() == 2 && starts[0] == starts[1], "{frame}");
    }
}

#[test]
fn any_of_thousands_can_be_reached_and_gets_a_letter() {
    let mut ui = showing(server());
    screen(&mut ui, 80, 40);
    (0..48).for_each(|_| _ = keys::handle(KeyCode::Down, &mut ui));
    let frame = screen(&mut ui, 80, 40);
    let (letter, _) = ui.letter_and_colour(47).unwrap();
    assert_shows(&frame, &format!(">{letter} job-47"));
    let details = "given 250-254 · runs on 250-254 · cache 30 mask 600";
    assert_shows(&frame, details);
    keys::handle(KeyCode::End, &mut ui);
    assert_shows(&screen(&mut ui, 80, 40), "-3048 of 3048");
    keys::handle(KeyCode::Char('w'), &mut ui);
    keys::handle(KeyCode::End, &mut ui);
    assert_shows(&screen(&mut ui, 80, 24), "cache 30");
    assert!(keys::handle(KeyCode::Char('q'), &mut ui).is_break());
}

#[test]
fn letters_outlast_a_neighbour_and_another_order() {
    let mut ui = showing(desktop());
    assert_shows(&screen(&mut ui, 80, 24), "A solver  ");
    keys::handle(KeyCode::Char('s'), &mut ui);
    let ids = ui.snapshot.applications.iter().map(|app| app.id);
    assert_eq!(Vec::from_iter(ids), [2, 3, 1]);
    let mut later = desktop();
    later.applications.remove(0);
    ui.show(later);
    assert_shows(&screen(&mut ui, 80, 24), " C sleep");
}

#[test]
fn recent_moves_are_those_between_updates() {
    let mut ui = showing(desktop());
    for moves in [8, 8, 12] {
        let mut later = desktop();
        later.applications[0].moves = moves;
        ui.show(later);
    }
    assert_shows(&screen(&mut ui, 160, 24), "·····▂·▄");
    ui.update(Ok(None));
    assert_shows(&screen(&mut ui, 80, 24), "Corral is not loaded");
    ui.update(Ok(Some(desktop())));
    assert!(!screen(&mut ui, 160, 24).contains("RECENT"));
}
