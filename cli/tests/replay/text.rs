//! What users wrote stays text.

use crate::{Desk, jobs};

#[test]
fn no_control_character_reaches_the_terminal() {
    let hostile = r#""a\u001b[31m\u009b\u202e\nb""#;
    let row =
        format!(r#"{{"id": {hostile}, "submit": 0, "runtime": 9, "requests": {{"cpu": 1}}, {hostile}: 1}}"#);
    let desk = Desk::with(format!("{row}\n{row}\n"));
    desk.write("broken", row.replace("\"runtime\"", &format!("\"priority\": {hostile}, \"runtime\"")));
    for args in ["trace --capacity 4", "trace --capacity 4 -o json", "broken --capacity 4", "missing\x1b[2J"]
    {
        let outcome = desk.replay(args);
        let shown = outcome.out + &outcome.error;
        assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}']) && !shown.contains("\nb"), "{shown:?}");
        assert!(shown.contains("\\u001b") || shown.contains("\\u{1b}"), "{shown}");
    }
}

#[test]
fn no_id_becomes_a_formula_in_a_spreadsheet() {
    let rows =
        ["id: '=1+1'", "id: '+2'", "id: '-3+3'", "id: ' @SUM(4,4)'", "id: 5+0"].map(|id| (0, 9, 1, id));
    let schedule = Desk::with(jobs(&rows)).schedule("trace --capacity 8");
    assert_eq!(schedule, "job_id,start_ts\n'=1+1,0\n'+2,0\n'-3+3,0\n\"' @SUM(4,4)\",0\n5+0,0\n");
}
