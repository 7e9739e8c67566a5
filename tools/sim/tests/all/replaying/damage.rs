// SPDX-License-Identifier: GPL-2.0

//! Files that are cut, corrupt, foreign or made to do harm.

use super::{counts, replay, Writer, VERSION_1};
use corral_policy::recording::frame::{Prefix, HEADER, MOST_BODY_BYTES};
use corral_policy::recording::Record;
use corral_sim::{replay::Reader, Catalog};

fn framed(body: &[u8]) -> Vec<u8> {
    [&Prefix::of(body).0, body].concat()
}

#[track_caller]
fn assert_refused(bytes: &[u8], message: &str) {
    super::assert_refused(bytes, "", message);
}

#[test]
fn a_cut_or_a_flipped_bit_anywhere_is_found_and_spares_the_decisions_before_it() {
    let mut writer = Writer::new();
    writer.start(1, "adder");
    let ends = Vec::from_iter((1..=3).map(|target| writer.decide(1, target).0.len()));
    let whole = writer.end();
    for at in HEADER.len()..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1 << (at % 8);
        let before = ends.iter().filter(|&&end| end <= at).count() as u64;
        for (bytes, message) in [(&whole[..at], "cut short"), (&flipped, "is damaged")] {
            let replayed = replay(bytes, "");
            assert!(replayed.warnings.contains(message));
            assert_eq!(replayed.status, if before == 0 { 2 } else { 3 });
            assert!(before == 0 || counts(bytes, "") == [before, 0]);
        }
    }
    let twice = replay(&whole.repeat(2), "");
    assert!(twice.status == 3 && twice.warnings.contains("goes on after its end"));
}

#[test]
fn foreign_and_newer_files_are_named() {
    assert_refused(b"", "empty");
    assert_refused(&HEADER[..14], "cut short in its header");
    assert_refused(b"BENCH,NR_WAYS,ipc\n", "not a recording");
    assert_refused(String::from_utf8_lossy(VERSION_1).as_bytes(), "as binary");
    assert_refused(&[&HEADER[..8], &VERSION_1[9..]].concat(), "as binary");
    assert_refused(&[&HEADER[..12], &[9, 0, 0, 0]].concat(), "has version 9");
    assert_refused(&Writer::new().end(), "holds no decision");
    assert_refused(&Writer::new().start(1, "\x1b[2J").end(), "has a name that");
}

#[test]
fn sizes_are_limited() {
    let refuses =
        |body: &[u8], message| assert_refused(&[&HEADER, &*framed(body)].concat(), message);
    refuses(&vec![0; MOST_BODY_BYTES + 1], "longer than the limit");
    // A question that claims 2^62 events, and one with the bytes for 2^23 applications.
    let events = [&[1, 3, 0][..], &[0x80; 8], &[0x40]];
    refuses(&events.concat(), "ends in the middle");
    let applications = [&[1, 3][..], &[0; 13], &[0x80, 0x80, 0x80, 4], &[0; 1 << 23]];
    refuses(&applications.concat(), "too much memory");

    let mut writer = Writer::new();
    (1..100).for_each(|run| _ = writer.start(run, "adder"));
    assert_refused(&writer.end(), "more than 64 plugins at once");
}

/// The checksums are made right again, so that the damage reaches the decoder and the policies.
#[test]
fn a_question_is_known_before_it_is_decoded() {
    let (mut reader, mut questions) = (Reader::new(VERSION_1).unwrap(), 0);
    while reader.advance().unwrap() {
        let is_question = reader.is_at_question();
        let (_, record) = reader.decode().unwrap();
        assert_eq!(is_question, matches!(record, Record::Question { .. }));
        questions += usize::from(is_question);
    }
    assert!(questions > 0);
}

#[test]
fn no_mutation_makes_the_reader_or_a_policy_panic() {
    const ODD_NUMBERS: [&[u8]; 4] = [
        &[0],
        &[0xff, 0x07],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1],
    ];
    let (mut reader, mut bodies) = (Reader::new(VERSION_1).unwrap(), Vec::new());
    while reader.read().unwrap().is_some() {
        bodies.push(reader.latest_bytes()[Prefix::BYTES..].to_vec());
    }
    let (policies, mut whole, mut refused) = (Catalog::replayable().names(), 0, 0);
    for seed in 0..3000 {
        let (mut random, mut bodies) = (fastrand::Rng::with_seed(seed), bodies.clone());
        for _ in 0..random.usize(1..4) {
            let (one, other) = (random.usize(..bodies.len()), random.usize(..bodies.len()));
            let at = random.usize(..bodies[one].len());
            match random.u8(..8) {
                0 => bodies.swap(one, other),
                1 => bodies[one].insert(at, random.u8(..)),
                2 | 3 => bodies[one][at] ^= 1 << random.u8(..8),
                _ => drop(bodies[one].splice(at..=at, ODD_NUMBERS[random.usize(..4)].to_vec())),
            }
        }
        let frames = bodies.iter().flat_map(|body| framed(body));
        let bytes = Vec::from_iter(VERSION_1[..HEADER.len()].iter().copied().chain(frames));
        let options = format!("--summary --policy {}", random.choice(&policies).unwrap());
        match replay(&bytes, &options).warnings.as_str() {
            "" => whole += 1,
            _ => refused += 1,
        }
    }
    assert!(whole > 300 && refused > 300, "{whole} and {refused}");
}
