//! The command reaches the cluster by the same way as kubectl.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, yaml};

use crate::{has, site};

/// An HTTP proxy on loopback that tunnels every call to `server`. Returns its address, and the calls.
fn proxy_to(server: String) -> (String, Receiver<String>) {
    let (listener, (calls, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            calls.send(head.collect()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &upstream), (&upstream, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
    });
    (address, received)
}

fn admins_kubeconfig(site: &Site) -> Value {
    yaml(&std::fs::read_to_string(site.cluster.path("kubeconfig")).unwrap())
}

/// What `thorq shares` prints with this kubeconfig and environment.
fn shares(site: &Site, kubeconfig: &Value, variables: &[(&str, &str)]) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let mut command = site.cluster.command("thorq", &["shares"]);
    let output = command.env("KUBECONFIG", file.path()).envs(variables.iter().copied()).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn a_proxy_is_used_where_kubectl_would_use_it() {
    let site = site("proxies", &[]);
    let direct = admins_kubeconfig(&site);
    let server = direct["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let (proxy, calls) = proxy_to(server.trim_start_matches("https://").into());
    let url = format!("http://{proxy}");
    let [mut remote, mut configured] = [direct.clone(), direct.clone()];
    // Only the proxy is given this name, and it does not look it up.
    remote["clusters"][0]["cluster"]["server"] = json!("https://cluster.invalid:6443");
    remote["clusters"][0]["cluster"]["tls-server-name"] = json!("127.0.0.1");
    configured["clusters"][0]["cluster"]["proxy-url"] = json!(url);
    for (kubeconfig, variables, is_used) in [
        (&remote, [("HTTPS_PROXY", &*url), ("NO_PROXY", "")], true),
        (&remote, [("https_proxy", &*proxy), ("NO_PROXY", ",other.invalid,")], true),
        (&direct, [("HTTPS_PROXY", &*url), ("NO_PROXY", "")], false),
        (&configured, [("HTTPS_PROXY", ""), ("NO_PROXY", "127.0.0.1")], true),
    ] {
        has(&shares(&site, kubeconfig, &variables), &["AVERAGE USAGE"]);
        assert_eq!(calls.try_iter().count() > 0, is_used, "{variables:?}");
    }
}

#[test]
fn an_oidc_token_is_presented() {
    let site = site("oidc", &[]);
    let mut kubeconfig = admins_kubeconfig(&site);
    let token = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 4102444800}"#));
    kubeconfig["users"][0]["user"] =
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}});
    // The API server has no issuer to check it with. With no token at all, it would say "forbidden".
    has(&shares(&site, &kubeconfig, &[]), &["Unauthorized"]);
}
