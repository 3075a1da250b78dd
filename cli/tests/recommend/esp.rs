//! Against a stand-in for ESP on loopback, which gives synthetic answers.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::exports::{details_json, run};
use crate::thorq;

const FAILURE: &str = r#"{"WUDetailsResponse": {"Exceptions": {"Exception": [{"Code": 20080, "Message": "No such workunit"}]}}}"#;

/// It lists two workunits to a page. The fourth never answers.
fn answer(request: &str) -> Option<(u32, String)> {
    let listed =
        |nth, state| json!({"Wuid": format!("W20260101-00000{nth}"), "Cluster": "thor40", "State": state});
    let page =
        |listed: &[Value]| json!({"WUQueryResponse": {"Workunits": {"ECLWorkunit": listed}}}).to_string();
    let has = |part| request.contains(part);
    Some(match () {
        () if !has("Basic dXNlcjpzZWNyZXQ=") => (401, String::new()),
        () if has("WUQuery.json?StartDate=2026-01-01T") && has("From=0") => {
            (200, page(&[listed(5, "failed"), listed(3, "completed")]))
        }
        () if has("Type=archived") && has("EndDate=") && !has("AfterWU=W") => {
            (200, page(&[listed(6, "completed")]))
        }
        () if has("From=2") => (200, page(&[listed(2, "completed"), listed(1, "completed")])),
        () if has("WUQuery") => (200, page(&[])),
        () if has("WUID=W20260101-000003") => (200, FAILURE.into()),
        () if has("WUID=W20260101-000004") => return None,
        () => (200, details_json(&run(2), has("PropertyOptions.IncludeRawValue=1"))),
    })
}

fn ask(args: &str, password: &str) -> (i32, String, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: String = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            match answer(&request) {
                Some((status, body)) => write!(
                    stream,
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )
                .unwrap(),
                None => std::mem::forget(stream),
            }
        }
    });
    let args: Vec<_> = ["recommend", "--queues", "queues.yaml"].into_iter().chain(args.split(' ')).collect();
    thorq(&args, b"", &[("ESP_URL", &url), ("ESP_USER", "user"), ("ESP_PASSWORD", password)])
}

#[test]
fn a_workunit_is_fetched_by_its_id_and_esps_troubles_are_shown_as_such() {
    assert!(ask("W20260101-000001", "secret").1.starts_with("Use thor20"));
    for (args, password, cause) in [
        ("W20260101-000001", "wrong", "401 Unauthorized; check ESP_USER"),
        ("W20260101-000003", "secret", "ESP answered with an error: No such workunit"),
        ("W20260101-000004 --timeout 1s", "secret", "did not answer within 1s"),
    ] {
        let (code, _, error) = ask(args, password);
        assert!(code == 1 && error.contains(cause) && !error.contains(password), "{error}");
    }
}

#[test]
fn since_takes_every_page_and_says_what_it_skipped() {
    let report: Value = serde_json::from_str(&ask("--since 2026-01-01 -o json", "secret").1).unwrap();
    assert_eq!((&report["total"]["count"], &report["total"]["saving"]), (&json!(2), &json!(0.0894)));
    assert_eq!(report["skipped"][1], json!({"name": "W20260101-000005", "reason": "its state is failed"}));
    assert!(report["skipped"][2]["reason"].as_str().unwrap().starts_with("it is archived"));
    assert!(ask("--since 2026-01-01", "secret").1.contains("Skipped W20260101-000003: ESP answered"));
}
