use serde_json::{Value, json};

use crate::exports::{Scope, details_json, details_xml, run, table, wutool};
use crate::thorq;

const ARGS: [&str; 4] = ["recommend", "-", "--queues", "queues.yaml"];

#[track_caller]
fn advice(export: impl AsRef<[u8]>) -> Value {
    let (code, out, error) = thorq(&[&ARGS[..], &["-o", "json"]].concat(), export.as_ref(), &[]);
    assert_eq!(code, 0, "{error}");
    serde_json::from_str(&out).unwrap()
}

fn without(part: &str) -> Vec<Scope> {
    let mut scopes = run(2);
    scopes.iter_mut().for_each(|(_, figures)| figures.retain(|(name, _)| !name.contains(part)));
    scopes
}

#[test]
fn the_same_run_gives_the_same_advice_in_every_format_however_it_was_saved() {
    let scopes = run(2);
    let wanted = advice(details_json(&scopes, true));
    // Each subgraph takes 2 × 60.25 + 40.25 s on half the workers.
    assert_eq!([&wanted["ranOn"], &wanted["recommended"]], ["thor40", "thor20"]);
    assert_eq!(wanted["estimates"][0]["seconds"], 321.5);
    assert_eq!(wanted["peakMemory"], json!({"subgraph": "w1:graph1:sg2", "bytes": 100 << 20}));
    let spreadsheet =
        format!("sep=;\nMetrics\n\n{}", table(&scopes, ";", true).replace('.', ",").replace('\n', "\n;;;\n"));
    for export in [
        details_json(&scopes, true),
        details_json(&scopes, false),
        details_xml(&scopes),
        wutool(&scopes),
        table(&scopes, ",", false),
        table(&scopes, "\t", true),
        spreadsheet.replace("104857600", "104.857.600"),
        spreadsheet,
    ] {
        let on_windows = format!("\u{feff}{}", export.replace('\n', "\r\n"));
        assert_eq!(advice(&export), wanted, "{export}");
        assert_eq!(advice(&on_windows), wanted, "{export}");
        assert_eq!(advice(on_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), wanted);
    }
}

#[test]
fn a_missing_memory_figure_is_not_zero() {
    let mut one_missing = run(2);
    one_missing[2].1.retain(|(name, _)| !name.contains("Memory"));
    let mut untimed = run(2);
    untimed[4].1.retain(|(name, _)| *name != "TimeElapsed");
    assert_eq!(advice(table(&untimed, ",", false))["peakMemory"]["subgraph"], "w1:graph1:sg2");
    for scopes in [one_missing, without("Memory")] {
        assert_eq!(advice(table(&scopes, ",", false))["recommended"], "thor40");
    }
}

#[test]
fn several_runs_are_totalled_and_one_shows_the_subgraph_that_decides() {
    let total = &advice(wutool(&run(2)) + &wutool(&run(2)).replace("-120000", "-130000"))["total"];
    assert_eq!(total, &json!({"count": 2, "cost": 0.4467, "recommendedCost": 0.3572, "saving": 0.0894}));
    let (_, _, warning) = thorq(&ARGS, wutool(&run(2)).repeat(2).as_bytes(), &[]);
    assert!(warning.contains("W20260101-120000 is given again, and counts again"), "{warning}");
    let (_, text, _) = thorq(&ARGS, wutool(&run(2)).as_bytes(), &[]);
    assert!(text.contains("Subgraph w1:graph1:sg2 decides the memory, with 100Mi"), "{text}");
}

#[test]
fn what_cannot_be_used_gets_one_line_that_names_the_cause() {
    let (scopes, mut old) = (run(2), without("Memory"));
    old.iter_mut().for_each(|(_, figures)| figures.retain(|(name, _)| !name.contains("User")));
    let csv = table(&scopes, ",", false);
    let half = |text: String| text[..text.len() / 2].to_owned();
    for (export, cause) in [
        (details_json(&old, true), "from 9.2 on"),
        (details_json(&without("Slaves"), true), "give --ran-on"),
        (details_json(&scopes[..2], true), "no subgraph"),
        (
            details_json(&scopes, true).replace("\"104857600\"", "\"-1\""),
            "w1:graph1:sg2, SizeMaxPeakRowMemory: \"-1\"",
        ),
        (half(details_json(&scopes, true)), "not valid JSON"),
        (half(details_xml(&scopes)), "it is"),
        (half(wutool(&scopes)), "cut short"),
        (csv.replace("100.5", "100,5"), "line 6: it has 12 fields, and the header has 11"),
        (csv.replace("100.5", "n/a 1"), "line 4: TimeElapsed"),
        (table(&scopes, "\t", false).replace("100.5", "100,500"), "thousands separator"),
        (
            table(&scopes, ";", false).replace("104857600", "104.857.600").replace("100.5", "1.800"),
            "thousands separator",
        ),
        (csv.repeat(2), "twice"),
        (
            r#"{"Exceptions": {"Exception": [{"Code": 20080, "Message": "Cannot open workunit"}]}}"#.into(),
            "ESP answered with an error: Cannot open workunit (code 20080)",
        ),
        (
            "<Exceptions><Exception><Code>7</Code><Message>Denied</Message></Exception></Exceptions>".into(),
            "ESP answered with an error: Denied",
        ),
        (
            "<W20260101-120000><Statistics/></W20260101-120000>".into(),
            "a workunit's XML, which has no readable",
        ),
        ("PK\u{3}\u{4}".into(), "ZAP"),
        (format!("{{\"a\": {}", "[".repeat(1_000_000)), "nested more than 64"),
        ("<a>".repeat(1_000_000), "nested more than 64"),
    ] {
        let (code, out, error) = thorq(&ARGS, export.as_bytes(), &[]);
        assert!(
            code == 1 && out.is_empty() && error.lines().count() == 1 && error.contains(cause),
            "{cause}: {error}"
        );
    }
    let (_, _, error) =
        thorq(&[&ARGS[..], &["--ran-on", "thor40"]].concat(), csv.replace(",40,", ",20,").as_bytes(), &[]);
    assert!(error.contains("its NumSlaves is 20, so it cannot have run on thor40"), "{error}");

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 40).unwrap();
    let (_, _, error) = crate::recommend(&[huge.path().to_str().unwrap(), "--queues", "queues.yaml"]);
    assert!(error.contains("larger than 256MiB"), "{error}");
}

#[test]
fn a_row_of_a_table_may_not_be_of_any_length() {
    let table = format!("id,name,TimeElapsed\n{}", ",".repeat(2 << 20));
    let (code, _, error) =
        crate::thorq(&["recommend", "-", "--queues", "queues.yaml"], table.as_bytes(), &[]);
    assert!(code == 1 && error.contains("line 2: it is longer than 1 MiB"), "{error}");
}
