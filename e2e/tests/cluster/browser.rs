//! A headless Firefox, driven through WebDriver.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use thorq_e2e::harness::{Stopper, merge, wait_for};

use crate::fetched;

pub const ENTER: &str = "\u{e007}";
pub const TAB: &str = "\u{e004}";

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
        Self::start(url, 1280, json!({}))
    }

    /// In dark mode, and 390 pixels wide.
    pub fn open_as_phone(url: &str) -> Self {
        Self::start(url, 390, json!({"ui.systemUsesDarkTheme": 1}))
    }

    fn start(url: &str, width: u32, mut prefs: Value) -> Self {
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

        // Firefox's own style sheet keeps a window wider than a phone.
        let profile = home.path().join("profile");
        std::fs::create_dir_all(profile.join("chrome")).unwrap();
        std::fs::write(profile.join("chrome/userChrome.css"), ":root { min-width: 0 !important }").unwrap();
        prefs["toolkit.legacyUserProfileCustomizations.stylesheets"] = json!(true);

        let through = sink.local_addr().unwrap().to_string();
        merge(
            &mut prefs,
            "network.dns.disabled: true, network.proxy.failover_direct: false, network.proxy.allow_bypass: false",
        );
        let wanted = json!({
            "proxy": {"proxyType": "manual", "httpProxy": through, "sslProxy": through},
            "moz:firefoxOptions": {"binary": programs.join("FirefoxApp/firefox"), "args": ["-headless", "-profile", profile], "prefs": prefs},
        });
        let started =
            call(&format!("http://{address}/session"), &json!({"capabilities": {"alwaysMatch": wanted}}));
        let session = format!("http://{address}/session/{}", started["sessionId"].as_str().unwrap());
        let browser = Self { session, _driver: driver, _sink: sink, _home: home };
        call(&format!("{}/window/rect", browser.session), &json!({"width": width, "height": 900}));
        browser.go_to(url);
        browser
    }

    pub fn go_to(&self, url: &str) {
        call(&format!("{}/url", self.session), &json!({"url": url}));
    }

    pub fn go_back(&self) {
        call(&format!("{}/back", self.session), &json!({}));
    }

    /// Presses each of `keys` in turn.
    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        self.act(json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()}));
    }

    /// Clicks with the mouse in the middle of the first element that matches, once there is one.
    pub fn click(&self, selector: &str) {
        let find = format!("document.querySelector(`{selector}`)");
        let element = wait_for(selector, || Some(self.evaluate(&find)).filter(Value::is_object));
        self.evaluate(&format!("{find}.scrollIntoView({{block: 'center'}})"));
        let steps = json!([{"type": "pointerMove", "origin": element, "x": 0, "y": 0},
            {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        self.act(json!({"type": "pointer", "id": "mouse", "actions": steps}));
    }

    fn act(&self, device: Value) {
        call(&format!("{}/actions", self.session), &json!({"actions": [device]}));
    }

    /// The value of a JavaScript expression in the page.
    pub fn evaluate(&self, expression: &str) -> Value {
        call(
            &format!("{}/execute/sync", self.session),
            &json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self
            .evaluate(&format!("[...document.querySelectorAll(`{selector}`)].map(each => each.textContent)"));
        serde_json::from_value(texts).unwrap()
    }

    /// How many elements match.
    pub fn count(&self, selector: &str) -> usize {
        self.texts(selector).len()
    }

    /// What the page shows, as text.
    pub fn text(&self) -> String {
        // A script gives null if the page is left while it runs, as after Enter on a link.
        wait_for("a page", || self.evaluate("document.body?.innerText").as_str().map(String::from))
    }

    /// Waits until the page shows all of `parts`.
    pub fn shows(&self, parts: &[&str]) {
        wait_for(&format!("the page to show {parts:?}"), || {
            let text = self.text();
            parts.iter().all(|part| text.contains(part)).then_some(())
        });
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let request = ureq::post(format!("{}/execute/sync", self.session)).config().proxy(None).build();
            let shown =
                request.send(json!({"script": "return document.body.innerText", "args": []}).to_string());
            eprintln!("the page showed: {:?}", shown.and_then(|mut shown| shown.body_mut().read_to_string()));
        }
        let _ = ureq::delete(&self.session).config().proxy(None).build().call();
    }
}
