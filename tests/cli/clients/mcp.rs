//! Each client as a user of `offpeak mcp`.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs the agent clients"]
fn each_client_takes_the_printed_registration_and_calls_a_tool() {
    with_each(&CLIENTS, |setup| {
        let permission = match setup.client {
            "claude" => "['--allowedTools', 'mcp__offpeak__job_list']",
            "gemini" => "['--allowed-tools', 'mcp_offpeak_job_list']",
            _ => "[]",
        };
        setup.jobs(&format!(
            "[jobs.j]\nagent = 'CLIENT'\nprompt = 'task-1'\nagent_args = {permission}\n\
             [jobs.known-only-to-the-server]\ncommand = 'true'"
        ));
        let registration = setup.offpeak("mcp --allow cards --print CLIENT").expect(0).stdout;
        Ran::of(&mut setup.shell(&registration)).expect(0);

        setup.provider_does(json!({"tool": "mcp:job_list"}));
        setup.offpeak("run j").expect(0);
        let history = setup.requests().pop().unwrap()["history"].to_string();
        assert!(history.contains("known-only-to-the-server"), "{history}");
    });
}
