//! Tells an agent which card its run has. It could read the variables only with a shell, which its
//! permissions may not allow.

use crate::model::agent::Agent;

/// What follows the job's prompt: a queued run's `input`, and then the card's variables. `None` if
/// there is no card to add. A script reads the variables itself.
pub fn after_prompt(
    agent: &Agent,
    input: Option<&[u8]>,
    variables: &[(&str, String)],
) -> Option<Vec<u8>> {
    let of_card = variables
        .iter()
        .filter(|(name, value)| name.starts_with("OFFPEAK_CARD_") && !value.is_empty());
    let lines = Vec::from_iter(of_card.map(|(name, value)| format!("{name}={value}\n")));
    let has_task = agent.prompt.is_some() || input.is_some();
    (has_task && !agent.is_script && !lines.is_empty()).then(|| {
        let input = input.map(|input| [input.trim_ascii_end(), b"\n\n"].concat());
        [input.unwrap_or_default(), lines.concat().into()].concat()
    })
}
