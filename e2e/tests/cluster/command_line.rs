//! The habits that the `thorq` command shares with kubectl.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use thorq_e2e::harness::{Stopper, wait_for, yaml};

use crate::{has, own_site, site};

#[test]
fn it_is_a_kubectl_plugin_with_examples_and_completions() {
    let site = site("plugin-of-kubectl", &[8]);
    site.job("job", 1, 1).run();
    let kubectl = |args: &[&str]| site.cluster.run("kubectl", &[&["thorq"], args].concat(), "").unwrap();
    let table = kubectl(&["queue", "-n", &site.name]);
    let [header, row] = [0, 1].map(|nth| table.lines().nth(nth).unwrap());
    assert!(header.find("STATE") == row.find("running") && !table.contains('\x1b'), "{table}");

    let help = kubectl(&["--help"]);
    has(&help, &["Usage: kubectl thorq"]);
    let commands =
        help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    let completions = kubectl(&["completion", "bash"]);
    for command in commands.filter(|name| *name != "help") {
        has(&completions, &[command]);
        has(&kubectl(&[command, "--help"]), &["Example"]);
    }
}

#[test]
fn a_terminal_gets_colour_unless_it_asks_for_none() {
    let site = site("colour", &[8]);
    site.job("job", 1, 1).run();
    let is_coloured = |no_colour: &str| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut command = site.cluster.command("thorq", &["queue", "-n", "colour"]);
        assert!(command.env("NO_COLOR", no_colour).stdout(terminal.slave).status().unwrap().success());
        BufReader::new(std::fs::File::from(terminal.master)).lines().next().unwrap().unwrap().contains('\x1b')
    };
    assert!(is_coloured("") && !is_coloured("1"));
}

#[test]
fn watching_shows_each_change_and_ends_quietly_when_the_pipe_closes() {
    let site = site("watching", &[8]);
    let mut command = site.cluster.command("thorq", &["queue", "-n", "watching", "--watch", "-o", "json"]);
    let mut watcher = Stopper(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut lists = BufReader::new(watcher.0.stdout.take().unwrap()).lines().map(|line| yaml(&line.unwrap()));
    assert_eq!(lists.next(), Some(yaml("[]")));
    site.job("job", 1, 1).run();
    assert!(lists.any(|list| list[0]["state"] == "running"));
    drop(lists);
    assert!(wait_for("the watch to end", || watcher.0.try_wait().unwrap()).success());
    assert_eq!(std::io::read_to_string(watcher.0.stderr.take().unwrap()).unwrap(), "");
}

#[test]
fn it_says_plainly_that_thorq_is_not_installed_or_the_cluster_is_away() {
    let site = own_site(&[]);
    let user = site.account_in("viewer", &["view"]);
    site.cluster.run("helm", &["uninstall", "thorq", "-n", "thorq-system"], "").unwrap();
    site.kubectl("delete crd thorqueues.thorq.dev workerpools.thorq.dev projectshares.thorq.dev taskgroups.thorq.dev jobprofiles.thorq.dev nodewindows.thorq.dev").unwrap();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let elsewhere = site.cluster.path("elsewhere");
    let config = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], clusters: [{{name: a, cluster: {{server: 'http://{closed}'}}}}]}}"
    );
    std::fs::write(&elsewhere, config).unwrap();
    for command in ["queue", "why job", "dashboard", "history", "shares", "savings"] {
        let away = format!("{command} --kubeconfig {}", elsewhere.display());
        for (args, cause) in [(command, "thorq is not installed"), (&away, "cannot reach the cluster")] {
            let said = site.thorq(args).unwrap_err();
            assert!(said.contains(cause) && said.lines().count() == 1, "{args}: {said}");
        }
    }
    wait_for("discovery to drop the group", || {
        user.thorq("queue").err().filter(|said| said.contains("is not installed"))
    });
}
