//! Input past a limit gets a short refusal that names the limit.

use std::io::Write;

use crate::{Desk, jobs};

#[track_caller]
fn is_refused(desk: &Desk, args: &str, words: &str) {
    let error = desk.fails(args, 1, words).error;
    assert!(error.len() < 700, "the message has {} bytes", error.len());
}

#[test]
fn yaml_may_not_nest_or_repeat_without_bound() {
    let desk = Desk::with(jobs(&[(0, 1, 1, "")]));
    let wide = format!("a: &a [{}]\nb: [{}]", "x,".repeat(10_000), "*a,".repeat(10_000));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(10_000));
    let tower: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (manifests, words) in [
        ("[".repeat(200_000), "nested more than 64"),
        ("{a: ".repeat(50_000), "nested more than 64"),
        ("- ".repeat(100_000), "nested more than 64"),
        (wide, "aliases repeat"),
        (long, "aliases repeat"),
        (format!("a0: &a0 x\n{tower}"), "aliases repeat"),
    ] {
        desk.write("manifests", manifests);
        is_refused(&desk, "trace --manifests manifests", words);
    }
}

#[test]
fn a_row_may_not_be_of_any_length() {
    let (header, long) = ("JobID|JobName|Submit|Elapsed|NCPUS\n", "x".repeat(2 << 20));
    for (trace, words) in [
        (format!("{header}{}", "|".repeat(20 << 20)), "line 2: it is longer than 1 MiB"),
        (format!("{header}1|a|0|00:01|{long}"), "line 2: it is longer than 1 MiB"),
        (format!("{header}1|a|0|00:01|{}", &long[..900_000]), "in the column ncpus"),
        (format!("1 {long}"), "line 1: it is longer than 1 MiB"),
        (format!(r#"{{"id": "{long}", "cluster": []}}"#), "line 1: it is longer than 1 MiB"),
        (format!(r#"{{"id": {}"#, "[".repeat(100_000)), "recursion limit"),
    ] {
        is_refused(&Desk::with(trace), "trace --capacity 4", words);
    }
}

#[test]
fn a_file_is_measured_as_it_is_unpacked() {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    member.write_all(&vec![0; 16 << 20]).unwrap();
    let member = member.finish().unwrap();
    let desk = Desk::with(member.repeat(256));
    is_refused(&desk, "trace --capacity 4", "larger than 1GB");
    let mut latin = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    latin.write_all(b"\x80").unwrap();
    desk.write("latin", [latin.finish().unwrap(), member.repeat(17)].concat());
    is_refused(&desk, "latin --capacity 4", "256MiB, which is the limit for a file that is not UTF-8");
    desk.write("one-line", member.repeat(5));
    is_refused(&desk, "one-line --capacity 4", "longer than 64MiB");
}
