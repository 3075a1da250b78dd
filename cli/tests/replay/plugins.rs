use thorq_policy::wire::v1;
use thorq_policy::{Decision, Dispatch, JobId, NodeId, Placement, PolicyInfo, ShapeId};

use crate::{Desk, ROOT, jobs, public_traces};

/// A plugin whose `thorq_decide` runs `body`, and then answers with `decision`.
fn module(id: &str, decision: &Decision, body: &str) -> String {
    let text = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:02x}")).collect::<String>();
    let (info, decision) = (v1::encode(&PolicyInfo::new(id, "1", "test", "")), v1::encode(decision));
    format!(
        r#"(module (memory (export "memory") 1) (global $calls (mut i32) (i32.const 0))
            (data (i32.const 0) "{}") (data (i32.const 256) "{}")
            (func (export "thorq_wire_version") (result i32) i32.const 1)
            (func (export "thorq_info") (result i64) i64.const {})
            (func (export "thorq_input") (param i32) (result i32) i32.const 1024)
            (func (export "thorq_decide") (result i64) {body} i64.const {}))"#,
        text(&info),
        text(&decision),
        info.len(),
        256 << 32 | decision.len()
    )
}

/// Two jobs that cannot run together, and the file `p.wasm`.
fn desk(module: &str) -> Desk {
    let desk = Desk::with(jobs(&[(0, 10, 4, ""), (0, 10, 4, "")]));
    desk.write("p.wasm", wat::parse_str(module).unwrap());
    desk
}

const REPLAY: &str = "trace --capacity 4 --plugin p.wasm -o json";

#[test]
fn a_policy_that_overfills_a_node_or_starts_nothing_is_flagged() {
    let mut greedy = Decision::default();
    for id in 0..2 {
        let mut dispatch = Dispatch::default();
        (dispatch.job_id, dispatch.placements) = (JobId(id), vec![Placement::new(NodeId(0), ShapeId(0), 1)]);
        greedy.dispatches.push(dispatch);
    }
    for (decision, words) in [(greedy, "over its capacity"), (Decision::default(), "never started")] {
        let outcome = desk(&module("BAD", &decision, "")).fails(REPLAY, 1, words);
        let result = &serde_json::from_str::<serde_json::Value>(&outcome.out).unwrap()[0]["result"];
        assert_eq!(
            (&result["status"], &result["invariant_violations"]),
            (&"invariant_violation".into(), &2.into())
        );
    }
}

#[test]
fn a_plugin_that_traps_loops_or_hoards_memory_is_stopped() {
    let hoard = "(if (i32.lt_s (memory.grow (i32.const 5000)) (i32.const 0)) (then unreachable))";
    for (body, words) in [
        ("unreachable", "trapped"),
        ("(loop br 0)", "out of fuel"),
        (hoard, "trapped"),
        ("i64.const -1 return", "cannot be read"),
    ] {
        desk(&module("BAD", &Decision::default(), body)).fails(REPLAY, 1, words);
    }
}

#[test]
fn a_plugin_remembers_nothing_between_calls() {
    let traps_on_its_second_call =
        "(if (global.get $calls) (then unreachable)) (global.set $calls (i32.const 1))";
    let desk = desk(&module("FORGETFUL", &Decision::default(), traps_on_its_second_call));
    desk.write("trace", jobs(&[(0, 10, 4, ""), (5, 10, 4, "")]));
    desk.fails(REPLAY, 1, "never started");
}

#[test]
fn a_module_that_is_no_proper_plugin_is_refused_with_the_cause() {
    let proper = |id| module(id, &Decision::default(), "");
    for (module, words) in [
        (proper("EASY_BACKFILL"), "is taken"),
        (proper("lower"), "UPPER_SNAKE_CASE"),
        (proper("NEWER").replace("i32.const 1)\n", "i32.const 2)\n"), "version 2"),
        (
            proper("NOSY").replace("(module", r#"(module (import "wasi" "clock" (func))"#),
            "imports wasi::clock",
        ),
        (r#"(module (memory (export "memory") 1))"#.into(), "export_policy!"),
    ] {
        desk(&module).fails(REPLAY, 1, words);
    }
    desk("(module)").fails("trace --capacity 4 --plugin trace", 1, "not a WebAssembly module");
}

#[test]
fn uarps_webassembly_build_gives_the_same_schedule() {
    let mut build = std::process::Command::new(format!("{ROOT}/scripts/build_plugin.sh"));
    let built = build
        .arg(format!("{ROOT}/plugins/uarp"))
        .env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/wasm"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let desk = Desk::new();
    desk.write("uarp.wasm", std::fs::read(String::from_utf8(built.stdout).unwrap().trim()).unwrap());
    let example = "ROOT/examples/replay/trace.jsonl --manifests ROOT/examples/replay/cluster.yaml";
    for trace in [example].into_iter().chain(public_traces().map(|_| "TRACES/KTH-SP2-1996-2.1-cln.swf.gz")) {
        let bundled = desk.schedule(&format!("{trace} --policy UARP_BACKFILL"));
        assert!(bundled == desk.schedule(&format!("{trace} --plugin uarp.wasm")), "{trace}");
        assert!(bundled != desk.schedule(trace), "{trace} does not tell policies apart");
    }
}

#[test]
fn a_plugin_built_against_the_first_release_decides_as_it_did() {
    let (desk, released) = (Desk::new(), "ROOT/cli/tests/released");
    let example = "ROOT/examples/replay/trace.jsonl --manifests ROOT/examples/replay/cluster.yaml";
    let schedule = |more: &str| desk.schedule(&format!("{example} --plugin {released}/uarp.wasm{more}"));
    assert!(schedule(" --oracle") == include_str!("../released/uarp-oracle.csv"));
    // Without the oracle it is shown predictions too.
    assert!(schedule("") == desk.schedule(&format!("{example} --policy UARP_BACKFILL")));
}
