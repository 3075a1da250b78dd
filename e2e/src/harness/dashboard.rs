//! A running `thorq dashboard`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{Cluster, Stopper};

/// It stops when it is dropped.
pub struct Dashboard {
    /// That of its first page, which ends in a slash.
    pub url: String,
    /// Its process.
    pub server: Stopper,
}

impl Dashboard {
    /// Starts one for `cluster`, with these `flags`.
    pub fn start(cluster: &Cluster, flags: &[&str]) -> Self {
        let mut command = cluster.command("thorq", &[&["dashboard"], flags].concat());
        let mut server = Stopper(command.stdout(Stdio::piped()).spawn().unwrap());
        let said = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = said.rsplit(' ').next().unwrap().to_owned();
        assert!(url.starts_with("http://127.0.0.1:"), "{said}");
        Self { url, server }
    }

    /// The HTML at a relative URL, or else the status and the HTML.
    pub fn get(&self, page: &str) -> Result<String, String> {
        let request =
            ureq::get(format!("{}{page}", self.url)).config().proxy(None).http_status_as_error(false);
        let mut answer = request.build().call().unwrap();
        let html = answer.body_mut().read_to_string().unwrap();
        if answer.status().is_success() { Ok(html) } else { Err(format!("{}: {html}", answer.status())) }
    }
}
