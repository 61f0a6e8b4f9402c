//! The buttons in a real browser.

use serde_json::json;

use super::Dashboard;
use super::actions::{state_of, with_unknown_card};
use super::browser::assert_readable;
use super::chromium::Chromium;
use crate::processes::outcomes;
use crate::sandbox::Sandbox;

#[test]
#[ignore = "needs Chromium"]
fn a_question_outlives_a_refresh_and_its_answer_is_refused_once_the_card_has_changed() {
    let sandbox = with_unknown_card();
    let web = Dashboard::acting(&sandbox);
    let mut browser = Chromium::start();
    browser.open(&web.url);
    browser.click(".card-requeue", 2);
    browser.wait_for("asking.open && asking.textContent.includes('made twice')");
    assert_readable(&mut browser);
    browser.press("Enter");
    browser.wait_for("!asking.open");
    assert_eq!(state_of(&sandbox, "one"), "unknown");

    browser.open(&web.url_of("/card?quota=q&id=two"));
    browser.click(".card-move", 1);
    browser.wait_for("asking.open");
    browser.click("[name=first]", 1);
    browser.eval("window.updates = 0; document.addEventListener('live:after', () => updates++)");
    browser.wait_for("updates >= 1");
    assert_eq!(browser.eval("asking.open && asking.querySelector('[name=first]').checked"), true);
    browser.click(".yes", 2);
    browser.wait_for("toast.textContent.includes('Done. card two booked')");
    assert_readable(&mut browser);
    web.assert_quiet(&browser);

    browser.open(&web.url);
    browser.click(".card-requeue", 1);
    browser.wait_for("asking.open");
    sandbox.run("card done q --id one").expect(0);
    browser.wait_for("!main.querySelector('.card-requeue') && asking.open");
    browser.click(".yes", 1);
    browser.wait_for("toast.textContent.includes('Not done. card one has changed')");
    assert_eq!(state_of(&sandbox, "one"), "done");
}

#[test]
#[ignore = "needs Chromium"]
fn a_double_click_acts_once_and_a_button_works_without_scripts() {
    let sandbox = Sandbox::with_jobs("jobs.j.command = 'false'");
    sandbox.run("run j").expect(1);
    let web = Dashboard::acting(&sandbox);
    let mut browser = Chromium::start();
    browser.open(&web.url);
    browser.click(".retry", 2);
    browser.wait_for(
        "toast.textContent.includes('no daemon is running') && !main.querySelector('.retry')",
    );
    assert_eq!(outcomes(&sandbox), ["failed", "pending"]);
    web.assert_quiet(&browser);

    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    browser.open(&web.url_of("/job?name=j"));
    browser.click(".pause", 1);
    browser.wait_for("main.textContent.includes('Done. j is paused')");

    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": false}));
    browser.open(&web.url_of("/job?name=j"));
    drop(web);
    browser.click(".resume", 1);
    browser.wait_for("toast.textContent.includes('may or may not have been done')");
}
