//! Chooses the proxy that kubectl would. kube reads the same variables, by stricter rules.

use std::net::IpAddr;
use std::os::unix::process::CommandExt;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::Kubeconfig;

const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// kube refuses a NO_PROXY with an empty entry, as `NO_PROXY=$NO_PROXY,host` often leaves. A process
/// cannot safely change its own environment, so this starts the command again without such entries.
pub fn drop_empty_exemptions() {
    let tidied = NO_PROXY.map(|name| {
        let list = std::env::var(name).ok()?;
        let entries: Vec<_> = list.split(',').filter(|entry| !entry.trim().is_empty()).collect();
        let tidy = entries.join(",");
        (tidy != list).then_some((name, tidy))
    });
    if tidied.iter().any(Option::is_some)
        && let Ok(program) = std::env::current_exe()
    {
        // If this fails, kube names the variable.
        let _ = std::process::Command::new(program)
            .args(std::env::args_os().skip(1))
            .envs(tidied.into_iter().flatten())
            .exec();
    }
}

/// The `proxy-url` of the cluster of `context`, or of the current one. NO_PROXY does not apply to it.
pub fn configured(kubeconfig: &Kubeconfig, context: Option<&String>) -> Option<Uri> {
    let context = context.or(kubeconfig.current_context.as_ref())?;
    let name = &kubeconfig.contexts.iter().find(|each| each.name == *context)?.context.as_ref()?.cluster;
    let cluster = kubeconfig.clusters.iter().find(|each| each.name == *name)?.cluster.as_ref()?;
    cluster.proxy_url.as_ref()?.parse().ok()
}

/// What becomes of the proxy that kube has found in the environment. For kubectl, loopback is exempt,
/// a name in NO_PROXY covers its subdomains, and a proxy with no scheme speaks HTTP.
pub fn from_environment(proxy: Uri, server: &Uri) -> Option<Uri> {
    let host = server.host()?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exemptions = NO_PROXY.iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default();
    if is_loopback || Matcher::builder().all("http://any").no(exemptions).build().intercept(server).is_none()
    {
        return None;
    }
    if proxy.scheme().is_some() { Some(proxy) } else { format!("http://{proxy}").parse().ok() }
}
