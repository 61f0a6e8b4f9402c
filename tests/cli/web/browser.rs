//! The dashboard in a real browser.

use std::path::PathBuf;

use serde_json::json;

use super::chromium::Chromium;
use super::{Dashboard, night};
use crate::sandbox::{Background, Sandbox, eventually};

/// Prints each line that is put in the file `say`, until the sandbox is gone.
const ECHO: &str = "sh -c 'seq 200; while [ -e offpeak.toml ]; do \
    if mv say said 2>/dev/null; then cat said; fi; sleep 0.1; done'";

impl Dashboard {
    pub(super) fn url_of(&self, path: &str) -> String {
        format!("http://{}{}", self.address, self.link(path))
    }

    #[track_caller]
    pub(super) fn assert_quiet(&self, browser: &Chromium) {
        assert_eq!(browser.complaints, Vec::<serde_json::Value>::new());
        // The browser draws its own date picker from a `data:` address.
        let is_own = |url: &&String| {
            url.starts_with(&format!("http://{}/", self.address)) || url.starts_with("data:")
        };
        assert_eq!(browser.requests.iter().find(|url| !is_own(url)), None);
    }
}

/// The lowest contrast between any visible text and the first opaque background behind it.
const WORST_CONTRAST: &str = r#"{
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const rgba = (colour) => {
        pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
        return [...pen.getImageData(0, 0, 1, 1).data];
    };
    const linear = (c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
    const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    const behind = (e) => { const c = rgba(getComputedStyle(e).backgroundColor); return c[3] == 255 ? c : behind(e.parentElement); };
    const hasText = (e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim());
    Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((e) => {
        const ratio = light(rgba(getComputedStyle(e).color)) / light(behind(e));
        return Math.max(ratio, 1 / ratio);
    }));
}"#;

/// The links to sections, and the counts, that cannot be seen whole.
const CUT_OFF: &str = "[...document.querySelectorAll('.top nav a, .figures a')]
    .filter((a) => a.getBoundingClientRect().right > innerWidth || a.scrollWidth > a.clientWidth)
    .map((a) => a.textContent)";

/// The page as it is now, in light and in dark, on a phone.
#[track_caller]
pub(super) fn assert_readable(browser: &mut Chromium) {
    browser.resize(320, 600);
    for scheme in ["light", "dark"] {
        browser.prefer(scheme);
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), 320);
        let contrast = browser.eval(WORST_CONTRAST).as_f64().unwrap();
        assert!(contrast >= 4.5, "{scheme}: {contrast}");
    }
}

/// With `OFFPEAK_SCREENSHOTS=DIR` it also saves each page there. The picture in the README is
/// `digest-light-1280.png`.
#[test]
#[ignore = "needs Chromium"]
fn every_page_fits_and_can_be_read_in_light_and_dark_and_on_a_phone() {
    let night = night::play_with(Some("backup-photos"));
    let (sandbox, tomorrow) = (night.sandbox, night.today.tomorrow().unwrap());
    let start = |line: &str| Background::of(sandbox.command(line).env("OFFPEAK_HOST", "laptop"));
    start("queue add research-agent --at 'tomorrow 02:00' --input 'Compare the licences'")
        .finish()
        .expect(0);
    let _daemon = start("daemon");
    let _run = start(&format!("run translate-docs -- {ECHO}"));
    let web = Dashboard::of(start("web --listen 0 --allow-actions"));
    eventually("all is under way", || {
        let metrics = web.page("/metrics").body;
        metrics.contains("daemon_up 1")
            && metrics.contains("running{job_name=\"translate-docs\"} 1")
    });
    let mut browser = Chromium::start();
    let folder = std::env::var_os("OFFPEAK_SCREENSHOTS").map(PathBuf::from);
    let mut look = |name: &str, path: &str| {
        browser.open(&web.url_of(path));
        for (scheme, width) in [("light", 1280), ("dark", 1280), ("light", 800), ("light", 320)] {
            browser.prefer(scheme);
            browser.resize(width, 600);
            if let Some(folder) = &folder {
                let file = folder.join(format!("{name}-{scheme}-{width}.png"));
                std::fs::write(
                    file,
                    browser.screenshot(if name == "night" { "#chart" } else { "main" }),
                )
                .unwrap();
            }
            assert_eq!(browser.eval("document.documentElement.scrollWidth"), width, "{path}");
            assert_eq!(browser.eval(CUT_OFF), json!([]), "{path} at {width}");
            let contrast = browser.eval(WORST_CONTRAST).as_f64().unwrap();
            assert!(contrast >= 4.5, "{path} in {scheme}: {contrast}");
            let ground = browser
                .eval("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128");
            assert_eq!(ground, scheme == "dark");
        }
        let tree = browser.call("Accessibility.getFullAXTree", json!({}));
        for node in tree["nodes"].as_array().unwrap().iter().filter(|node| node["ignored"] == false)
        {
            let role = node["role"]["value"].as_str().unwrap();
            let needs_name = ["link", "button", "searchbox", "Date", "navigation"].contains(&role);
            assert!(!needs_name || node["name"]["value"] != "", "{path}: {node}");
        }
    };
    look("digest", "/");
    look("night", "/?view=night");

    let (wide, long) = ("とても長い名前".repeat(12), "w".repeat(256));
    sandbox.run(&format!("run {wide} -- sh -c 'echo {long}{long}; exit 3'")).expect(3);
    sandbox.run(&format!("run paid -- offpeak result --cost 12.5 --summary {wide}")).expect(0);
    sandbox.run(&format!("run {long} --cards qiita -- false")).expect(1);
    sandbox.run(&format!("card add qiita --id {long} --data '\"{long}\"'")).expect(0);
    for line in ["run slow --timeout 10ms -- sleep 600", "run killed -- sh -c 'kill -KILL $PPID'"] {
        assert_ne!(start(line).finish().code, Some(0));
    }
    look("long-digest", "/");
    look("day", "/timeline");
    look("runs", "/runs");
    look("cost", "/cost");
    look("card", &format!("/card?quota=qiita&id={long}"));
    look("jobs", "/jobs");
    look("job", "/job?name=backup-photos");
    look("long-name", &format!("/job?name={wide}"));
    look("run", "/runs/1");
    let colours =
        (30..38).chain(40..48).chain(90..98).map(|code| format!("\x1b[{code}m{code}\x1b[0m "));
    sandbox.write("colours", String::from_iter(colours));
    sandbox.run("run colours -- cat colours").expect(0);
    let id = sandbox.json("history colours")[0]["id"].clone();
    look("colours", &format!("/runs/{id}?q=33&line=1"));
    look("quotas", "/quotas");
    let queued = format!("queue add later --at 'tomorrow 18:00' -- echo {wide}");
    sandbox.run(&queued).expect(0);
    look("queue", "/queue");
    web.page(&format!("/timeline?date={tomorrow}"));
    look("tomorrow", &format!("/timeline?date={tomorrow}"));
    look("planned", &format!("/planned?date={tomorrow}"));
    web.assert_quiet(&browser);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_reaches_a_run_and_moves_between_days() {
    let night = night::play();
    let web = Dashboard::start(&night.sandbox);
    let mut browser = Chromium::start();
    let tab_to = |browser: &mut Chromium, selector: &str| {
        let is_there = format!("document.activeElement.matches('{selector}')");
        let presses = (0..40).position(|_| {
            browser.press("Tab");
            browser.eval(&is_there) == true
        });
        presses.unwrap_or_else(|| panic!("Tab never reaches {selector}"))
    };
    browser.open(&web.url);
    browser.eval("document.querySelector('nav [href^=\"/timeline\"]').click()");
    browser.wait_for("document.getElementById('chart') && document.readyState == 'complete'");
    assert_eq!(tab_to(&mut browser, ".skip"), 0);
    browser.press("Enter");
    assert_eq!(tab_to(&mut browser, "[rel=prev]"), 0);
    browser.press("Enter");
    let yesterday = night.today.yesterday().unwrap();
    browser.wait_for(&format!("document.querySelector('[type=date]').value == '{yesterday}' && !live.hidden && document.readyState == 'complete'"));

    tab_to(&mut browser, "#lanes .label");
    assert_eq!(browser.eval("document.activeElement.textContent"), "triage-inbox");
    browser.press("ArrowDown");
    browser.press("ArrowRight");
    assert_eq!(
        browser.eval("document.activeElement.matches('[data-key=backup-photos] .mark')"),
        true
    );
    assert_eq!(
        browser.eval("!tip.hidden && tip.textContent.startsWith('due 03:10; succeeded')"),
        true
    );
    browser.press("Enter");
    browser.wait_for("why.textContent.includes('backup-photos succeeded')");
    web.assert_quiet(&browser);
}

#[test]
#[ignore = "needs Chromium"]
fn it_updates_itself_in_place_and_says_when_it_has_lost_its_server() {
    let sandbox = Sandbox::new();
    for number in 10..40 {
        sandbox.run(&format!("run job-{number} -- true")).expect(0);
    }
    let web = Dashboard::with(&sandbox, "--listen 0 --token-file token");
    let mut browser = Chromium::start();
    browser.open(&web.url_of("/jobs"));
    browser.eval("document.querySelector('[name=q]').focus()");
    browser.call("Input.insertText", json!({"text": "half-typ"}));
    browser.eval("window.link = document.querySelector('[data-key=job-30] a'); link.focus(); scrollTo(0, 400)");
    let top = browser.eval("Math.round(link.getBoundingClientRect().top)");

    sandbox.run("run job-newest -- true").expect(0);
    browser.wait_for("main.textContent.includes('job-newest')");
    assert_eq!(browser.eval("Math.round(link.getBoundingClientRect().top)"), top);
    // A failure moves the focused row to the top of the list.
    sandbox.run("run job-30 -- false").expect(1);
    browser.wait_for("document.querySelector('tbody a').textContent == 'job-30'");
    assert_eq!(browser.eval("document.activeElement == link"), true);
    assert_eq!(browser.eval("document.querySelector('[name=q]').value"), "half-typ");
    web.assert_quiet(&browser);

    let same_port = format!("--listen {}", web.address);
    drop(web);
    browser.wait_for("lost.textContent.includes('Lost contact') && live.textContent == 'Offline'");
    let web = Dashboard::with(&sandbox, &format!("{same_port} --token-file token"));
    browser.wait_for("lost.textContent == '' && live.textContent == 'Live'");
    drop(web);
    let _web = Dashboard::with(&sandbox, &same_port);
    browser.wait_for("lost.textContent.includes('new token')");
}

#[test]
#[ignore = "needs Chromium"]
fn a_log_follows_its_job_until_the_reader_scrolls_back_or_pauses() {
    let sandbox = Sandbox::with_jobs("");
    let _run = sandbox.spawn(&format!("run talker -- {ECHO}"));
    let web = Dashboard::start(&sandbox);
    eventually("the run has printed", || web.ask("/runs/1/log").body.ends_with("200\n"));
    let say = |line: &str| {
        std::fs::rename(sandbox.write("draft", format!("{line}\n")), sandbox.path("say")).unwrap();
        eventually("it is in the log", || web.page("/runs/1/log").body.contains(line));
    };
    let mut browser = Chromium::start();
    browser.open(&web.url_of("/job?name=talker"));
    browser.eval("window.output = document.querySelector('.log'); 0");

    say("<img src=x>\n\n\n\n投稿しました");
    browser.wait_for("output.textContent.endsWith('投稿しました\\n')");
    assert_eq!(browser.eval("output.querySelectorAll('img').length"), 0);
    assert_eq!(
        browser.eval("output.scrollHeight - output.scrollTop - output.clientHeight < 2"),
        true
    );

    browser.eval("output.scrollTop = 100; getSelection().setBaseAndExtent(output.children[0].firstChild, 0, output.children[1].firstChild, 1)");
    say("second");
    browser.wait_for("output.textContent.includes('second')");
    assert_eq!(browser.eval("[output.scrollTop, String(getSelection())]"), json!([100, "1\n2"]));

    browser.eval("live.click()");
    say("third");
    assert_eq!(
        browser.eval("[live.textContent, output.textContent.includes('third')]"),
        json!(["Paused", false])
    );
    browser.eval("live.click()");
    browser.wait_for("output.textContent.includes('third')");

    // The server now shows only later lines than those that are being read.
    say(&("more\n".repeat(3000) + "fourth"));
    browser.eval("window.updates = 0; document.addEventListener('live:after', () => updates++)");
    browser.wait_for("updates >= 2");
    let place = "[output.isConnected, output.scrollTop, output.children[5].textContent]";
    assert_eq!(browser.eval(place), json!([true, 100, "6\n"]));
    browser.click(".to-end", 1);
    browser.wait_for("output.textContent.endsWith('fourth\\n') && output.scrollHeight - output.scrollTop - output.clientHeight < 2");

    browser.eval("document.querySelector('#log [name=q]').focus()");
    browser.call("Input.insertText", json!({"text": "投稿"}));
    browser.press("Enter");
    browser.wait_for("found.textContent == '投稿しました\\n' && document.readyState == 'complete'");
    browser.click("#found a", 1);
    browser.wait_for(
        "{ const line = document.querySelector('.chosen'), box = line.getBoundingClientRect();
        line.contains(document.elementFromPoint(box.x + 5, box.y + 5)) }",
    );
    web.assert_quiet(&browser);
}
