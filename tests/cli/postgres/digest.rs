//! The digest of a store that hosts share.

use offpeak_test_server::Server;
use serde_json::json;

use super::Host;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_digest_covers_every_host_and_a_retry_on_another_mends_a_failure() {
    let server = Server::start();
    let jobs =
        "quotas.site.per_day = 5\ndefaults.command = 'true'\njobs.j = {}\njobs.post.cards = 'site'";
    let [a, b] = ["a", "b"].map(|name| Host::new(name, &server.url(), jobs));
    a.run("run j -- sh -c 'offpeak result --cost 0.25; false'").expect(1);
    a.run("card add site --id one").expect(0);
    a.run("run post").expect(0);
    let digest = b.json("digest");
    assert_eq!([&digest["problems"][0]["host"], &digest["cards"][0]["id"]], ["a", "one"]);

    b.run("retry j").expect(0);
    let digest = a.json("digest");
    assert_eq!((&digest["problems"], &digest["cost_usd"]), (&json!([]), &json!(0.25)));
    assert_eq!([&digest["counts"]["succeeded"], &digest["counts"]["failed"]], [2, 0]);
}
