//! A headless Firefox, driven through WebDriver.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use thorq_e2e::harness::Stopper;

use crate::fetched;

pub struct Browser {
    session: String,
    _driver: Stopper,
    /// Whatever Firefox would send beyond loopback goes here, and is never read.
    _sink: TcpListener,
    _home: tempfile::TempDir,
}

fn call(url: &str, body: &Value) -> Value {
    let request = ureq::post(url).config().proxy(None).http_status_as_error(false).build();
    let mut answer = request.send(body.to_string()).unwrap();
    let text = answer.body_mut().read_to_string().unwrap();
    assert!(answer.status().is_success(), "{text}");
    serde_json::from_str::<Value>(&text).unwrap()["value"].take()
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let programs = fetched("browser");
        let (home, sink) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let mut driver = Command::new(programs.join("geckodriver"));
        driver
            .args(["--port=0", "--websocket-port=0"])
            .env_clear()
            .env("LD_LIBRARY_PATH", programs.join("../lib"))
            .env("HOME", home.path())
            .env("TMPDIR", home.path());
        let mut driver = Stopper(driver.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut lines = BufReader::new(driver.0.stdout.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| Some(line.split_once("Listening on ")?.1.to_owned())).unwrap();
        std::thread::spawn(move || lines.count());

        let through = sink.local_addr().unwrap().to_string();
        let prefs = json!({"network.dns.disabled": true, "network.proxy.failover_direct": false, "network.proxy.allow_bypass": false});
        let wanted = json!({
            "proxy": {"proxyType": "manual", "httpProxy": through, "sslProxy": through},
            "moz:firefoxOptions": {"binary": programs.join("FirefoxApp/firefox"), "args": ["-headless", "-width=1280"], "prefs": prefs},
        });
        let started =
            call(&format!("http://{address}/session"), &json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("http://{address}/session/{}", started["sessionId"].as_str().unwrap());
        let browser = Self { session, _driver: driver, _sink: sink, _home: home };
        call(&format!("{}/url", browser.session), &json!({"url": url}));
        browser
    }

    /// The value of a JavaScript expression in the page.
    pub fn evaluate(&self, expression: &str) -> Value {
        call(
            &format!("{}/execute/sync", self.session),
            &json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// How many elements match.
    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate(&format!("document.querySelectorAll('{selector}').length")).as_u64().unwrap()
    }

    /// What the page shows, as text.
    pub fn text(&self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().into()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = ureq::delete(&self.session).config().proxy(None).build().call();
    }
}
