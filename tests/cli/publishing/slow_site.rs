//! A site that shows a post only some time after it has taken it.

use crate::card_kills::{Site, quoted};
use crate::cards::{add_all, board, limited};
use crate::processes::run;
use crate::sandbox::Sandbox;

/// The post arrives, its answer is lost, and the site shows nothing until the file `shown` exists.
fn publisher(site: &Site, flags: &str) -> String {
    let verify = quoted(&format!("[ -e shown ] || exit 75; {}", site.verify()));
    let flags = format!("p --cards q --retries 3 --retry-delay 1ms --verify {verify} {flags}");
    run(&flags, &format!("{}; exit 1", site.call("post")))
}

fn one_card() -> (Sandbox, Site) {
    let sandbox = limited("per_day = 1");
    add_all(&sandbox, "a");
    (sandbox, Site::new())
}

#[test]
fn a_verify_that_is_believed_at_once_posts_with_every_attempt() {
    let (sandbox, site) = one_card();
    sandbox.run(&publisher(&site, "")).expect(1);
    assert_eq!(site.posts_of("a"), 4);
}

#[test]
fn with_visible_after_the_site_gets_one_post() {
    let (sandbox, site) = one_card();
    let line = publisher(&site, "--visible-after 1h");
    sandbox.run(&line).expect(1).says("not be visible yet");
    sandbox.run(&line).expect(0);
    assert_eq!(board(&sandbox), "a unknown +0");
    sandbox.write("shown", "");
    sandbox.run(&line).expect(0);
    assert_eq!((site.posts_of("a"), board(&sandbox)), (1, "a done +0".into()));
}

#[test]
fn once_visible_after_has_passed_a_missing_post_is_sent_again() {
    let (sandbox, site) = one_card();
    let flags = format!("p --cards q --verify {}", quoted(&site.verify()));
    sandbox.run(&run(&format!("{flags} --visible-after 1h"), "exit 1")).expect(1);
    assert_eq!(board(&sandbox), "a unknown +0");
    sandbox.run(&run(&format!("{flags} --visible-after 1ms"), &site.call("post"))).expect(0);
    assert_eq!((site.posts_of("a"), board(&sandbox)), (1, "a done +0".into()));
}
