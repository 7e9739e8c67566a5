// SPDX-License-Identifier: GPL-2.0

//! Files as people save them, and as they break them.

use crate::{assert_near, file_with, synthetic};
use corral_sim::{
    profiles::{self, Measurement},
    traces::{self, Estimates},
    workloads,
};
use std::path::Path;

const PLAIN: &str = "BENCH,NR_WAYS,ipc,llcmpkc,bandwidth_mbps\n\
                     é,1,0.5,8,1024.5\né,2,1.25,4,512\nb,1,2,1,128\nb,2,2,1,128\n";

/// What `read` makes of a file that holds `bytes`. An error must name the file, and is given
/// from the number of its line on, or from its cause if it is about the whole file.
fn read<T>(
    bytes: impl AsRef<[u8]>,
    read: impl FnOnce(&Path) -> anyhow::Result<T>,
) -> Result<T, String> {
    let file = file_with(bytes);
    let name = file.path().to_str().unwrap();
    read(file.path()).map_err(|error| {
        let error = error.to_string();
        let rest = error.strip_prefix(name).unwrap();
        rest.strip_prefix(", line ").unwrap_or(&rest[2..]).into()
    })
}

fn read_profiles(bytes: impl AsRef<[u8]>) -> Result<profiles::Profiles, String> {
    read(bytes, |path| profiles::read(path))
}

fn read_mixes(text: &str) -> Result<Vec<Vec<String>>, String> {
    let profiles = synthetic();
    let mixes = read(text, |path| workloads::read(path, &profiles))?;
    Ok(mixes.into_iter().map(|mix| mix.names).collect())
}

#[test]
fn every_way_to_save_profiles_reads_the_same() {
    let expected = read_profiles(PLAIN).unwrap();
    let slowdown = expected.get("é").unwrap().slowdown.at(1);
    assert_near(slowdown.into(), 2.5, 1e-6);

    let semicolons = PLAIN.replace(',', ";").replace('.', ",");
    let texts = [
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(',', "\t"),
        PLAIN.replace(',', " , ").replace('\n', ",,\n\n,,,\n"),
        PLAIN.replace("1024.5", "\"1,024.5\""),
        PLAIN.replace("BENCH,NR_WAYS,ipc", "bench,Nr Ways,IPC"),
        PLAIN.replace("\nb,1", "\n# a remark, or two\nb,1"),
        format!("# corral-format: 1\nMy programs\n\n{PLAIN}"),
        format!("sep=;\n{}", semicolons.replace("1024", "1.024")),
        semicolons,
        "note,bandwidth_mbps,llcmpki,ipc,NR_WAYS,BENCH\n\"a\nb\",128,0.5,2,2,b\n,512,3.2,1.25,2,é\n\
         \u{feff}BENCH,NR_WAYS,ipc,llcmpkc,bandwidth_mbps\nb,1,2,1,128\né,1.0,.5,8,1024.5"
            .into(),
    ];
    let marked = || "\u{feff}".encode_utf16().chain(PLAIN.encode_utf16());
    let encoded = [
        marked().flat_map(u16::to_le_bytes).collect(),
        marked().flat_map(u16::to_be_bytes).collect(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let (actual, text) = (read_profiles(&bytes), bytes.escape_ascii());
        assert_eq!(format!("{actual:?}"), format!("Ok({expected:?})"), "{text}");
    }
}

#[test]
fn broken_profiles_get_a_line_and_a_cause() {
    let header_only = "BENCH,NR_WAYS,ipc,llcmpkc";
    for (old, new, expected) in [
        (PLAIN, " \n", "it is empty"),
        (PLAIN, "PK\x03\x04", "it is a workbook"),
        (PLAIN, "a,b\n", "1: no header"),
        (PLAIN, header_only, "it has a header but no"),
        ("BENCH", "# corral-format: 2\nBENCH", "1: format \"2\""),
        ("ipc", "cpi", "1: the column ipc is missing"),
        ("llcmpkc", "IPC", "1: the column ipc appears twice"),
        ("llcmpkc", "x", "1: the column llcmpkc is missing"),
        ("0.5", "0", "2: ipc \"0\" is not from"),
        ("0.5", "NaN", "2: ipc has no value"),
        ("0.5", "0,5", "2: the header has 5 cells, but"),
        ("0.5", "\x1b[2J", "2: ipc \"\\u{1b}[2J\" is not a number"),
        (",512", "", "3: the header has 5 cells, but"),
        ("512", "\"1,512\"", "3: bandwidth_mbps \"1,512\" may"),
        ("512", "-1", "3: bandwidth_mbps \"-1\" is not from"),
        ("\nb,1", "\r\n\r\n\r\nb,33", "6: NR_WAYS \"33\" is not"),
        ("b,1", "b,1.5", "4: NR_WAYS 1.5 is not a whole"),
        ("b,1", "\"b,1", "4: a quotation mark is never closed"),
        ("b,1", ",1", "4: BENCH has no value"),
        ("b,2", "b,1", "5: \"b\" with NR_WAYS 1 is a duplicate"),
        ("b,2,2,1,128", "", "4: \"b\" is missing the row"),
    ] {
        let error = read_profiles(PLAIN.replacen(old, new, 1)).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let endless = profiles::read("/dev/zero").unwrap_err();
    assert_eq!(endless.to_string(), "/dev/zero: it is larger than 16 MiB");
}

#[test]
fn text_in_an_unknown_encoding_is_refused_and_not_guessed() {
    let latin_1 = Vec::from_iter(PLAIN.chars().map(|character| character as u8));
    let expected = "2: it is not text in UTF-8; save the file as UTF-8";
    assert_eq!(read_profiles(latin_1).unwrap_err(), expected);
    let replaced = read_profiles(PLAIN.replace('é', "\u{fffd}"));
    assert!(replaced.unwrap().contains("\u{fffd}"));
}

#[test]
fn what_is_written_with_unknown_cells_and_an_odd_name_reads_back() {
    let measurement = Measurement {
        name: "#a,\"b\"; c".into(),
        ways: 1,
        ipc: 2.0,
        misses_per_kiloinstruction: 5.0,
        ..Measurement::default()
    };
    let mut file = Vec::new();
    profiles::write(&mut file, &[measurement.clone()]).unwrap();
    let profiles = read_profiles(file).unwrap();
    let profile = profiles.get(&measurement.name).unwrap();
    assert!(profiles.bandwidth_is_estimated);
    assert_near(profile.bandwidth_mbps.at(1).into(), 1280.0, 1e-6);
}

#[test]
fn every_way_to_save_workloads_reads_the_same() {
    let expected = [vec!["cache_mild"], vec!["stream_copy", "stream_copy"]];
    for text in [
        "cache_mild\nstream_copy,stream_copy",
        "\u{feff}sep=;\r\ncache_mild;\r\n;\r\n\"stream_copy\"; stream_copy \r\n",
        "# one, two, three\n\ncache_mild\t\nstream_copy\tstream_copy\n\n",
        "# cache_mild, alone\ncache_mild\n  stream_copy   stream_copy \n",
        "App 1,App 2\ncache_mild,\nstream_copy,stream_copy",
        "Program A,Program B\ncache_mild,\nstream_copy,stream_copy",
        "workload,benchmarks\nW1,cache_mild\nW2,stream_copy stream_copy",
        "programs\ncache_mild\nstream_copy stream_copy",
        "Mix;bench_1;bench_2\nW1;cache_mild\nW2;stream_copy;stream_copy",
    ] {
        assert_eq!(read_mixes(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn broken_workloads_get_a_line_and_a_cause() {
    for (text, expected) in [
        ("# none\n", "it is empty"),
        ("mix,app1\nW1,", "2: it has a label but no programs"),
        ("cache_mild x", "1: \"x\" has no profile"),
        ("cache_mild\napp1", "2: \"app1\" has no profile"),
        (
            "x,y\ncache_mild,cache_mild",
            "1: \"x\" has no profile; if this is a title",
        ),
        ("cache_mild\n\ncache_mild;x", "3: \"x\" has no profile"),
        ("Cache_Mild", "1: \"Cache_Mild\" has no profile, but"),
        (&"cache_mild,".repeat(1025), "1: a workload has at most"),
    ] {
        let error = read_mixes(text).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

/// The factor and the estimate of each window of the program `a`.
fn read_trace(text: &str, estimates: Estimates) -> Result<Vec<(f64, f64)>, String> {
    let traces = read(text, |path| traces::read(path, estimates))?;
    let windows = traces.get("a").unwrap().iter();
    Ok(windows.map(|row| (row.factor, row.estimate)).collect())
}

#[test]
fn traces_are_read_in_any_order_and_need_only_the_chosen_estimates() {
    for text in [
        "bench,window,sf_observed,sf_big_model\na,0,1.5,2\na,1,1.125,3\nb,0,1,1",
        "SF big model;Window;sf_thread_director;sf_observed;BENCH\n3;2;?;1,125;a\n2;1;;1,5;a",
        "Title\nbench,window,sf_observed,sf_big_model\na,1,1.125,3\n# remark\n\
         window,bench,sf_big_model,sf_observed\n0,a,2,1.5",
    ] {
        let trace = read_trace(text, Estimates::Model);
        assert_eq!(trace, Ok(vec![(1.5, 2.0), (1.125, 3.0)]), "{text}");
    }
    let trace = read_trace("bench,window,sf_observed\na,0,2", Estimates::Observed);
    assert_eq!(trace, Ok(vec![(2.0, 2.0)]));
}

#[test]
fn a_broken_trace_is_refused_with_its_line_and_cause() {
    for (rows, expected) in [
        ("", "it has a header but no rows"),
        (
            "a,0,1\na,2,1",
            "3: \"a\" has window 2, but is missing window 1",
        ),
        (
            "a,0,1\nb,1,1",
            "3: \"b\" has window 1, but is missing window 0",
        ),
        ("a,5,1", "2: \"a\" has window 5, but is missing window 1"),
        (
            "a,0,1\na,0,2",
            "3: \"a\" with window 0 is a duplicate of line 2",
        ),
        ("a,0.5,1", "2: window 0.5 is not a whole number"),
        ("a,0,0", "2: sf_observed \"0\" is not from 0.01 to 100"),
        ("a,0,NaN", "2: sf_observed has no value"),
        ("a,0,1,5", "2: the header has 3 cells, but this row has 4"),
    ] {
        let text = format!("bench,window,sf_observed\n{rows}");
        let error = read_trace(&text, Estimates::Observed).unwrap_err();
        assert_eq!(error, expected);
    }
    let error = read_trace("bench,window,sf_observed\na,0,1", Estimates::Td).unwrap_err();
    assert_eq!(error, "1: the column sf_thread_director is missing");
}
