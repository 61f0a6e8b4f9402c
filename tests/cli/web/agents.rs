//! An agent's transcript and allowance.

use super::Dashboard;
use crate::agents::{Rig, job};

#[test]
fn a_run_shows_its_transcript_as_text_and_the_quotas_show_the_allowance() {
    let step = " play limit-midwork | sed 's/the notes/<b>notes/'";
    let rig = Rig::new(&job("claude", ""), &[step]);
    rig.run("run j").expect(75);
    let dashboard = Dashboard::start(&rig);
    let page = dashboard.page("/runs/1").has("&gt; Bash: cat notes.txt").has("&lt;b&gt;notes");
    page.has("line called").has("line went-wrong").lacks("<b>notes").lacks("session_id");
    dashboard.page("/runs/1?view=raw").has("session_id").lacks("<b>notes");
    for path in ["/", "/quotas"] {
        dashboard.page(path).has("5-hour 100%, resets").has("reached its usage limit");
    }
    let metrics = dashboard.page("/metrics").has("offpeak_agent_held{agent=\"claude\"} 1");
    metrics.has("offpeak_agent_used_ratio{agent=\"claude\",window=\"5-hour\"} 1");
}
