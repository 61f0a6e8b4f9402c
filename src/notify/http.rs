//! One POST to an address that is a secret.

use std::io::Read;
use std::time::Duration;

use offpeak_core::duration::MINUTE;
use offpeak_core::notice::delivery::Setback;
use offpeak_core::target::{Scheme, Target};

use crate::probe::{self, Network};

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The parser's own complaint is dropped: it may quote the address.
pub fn target(url: &str) -> Result<Target, Setback> {
    let target = url.parse().ok().filter(|target: &Target| target.scheme() != Scheme::Tcp);
    target.ok_or_else(|| Setback::Refused("its address is not a web address".into()))
}

/// `url` with one more step in its path, unless that is empty, and one more query parameter.
pub fn extended(url: &str, step: &str, parameter: &str) -> String {
    let url = url.split('#').next().unwrap_or_default();
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let path = match step {
        "" => base.into(),
        step => format!("{}/{step}", base.trim_end_matches('/')),
    };
    format!("{path}?{query}{}{parameter}", if query.is_empty() { "" } else { "&" })
}

/// Gives the start of the answer.
pub fn post(url: &str, headers: &[(&str, String)], body: &str) -> Result<String, Setback> {
    let target = target(url)?;
    let agent = Network::default().agent(&target, TIME_LIMIT);
    let mut request =
        agent.map_err(|error| Setback::Refused(error.message))?.post(target.secret_url());
    for (name, value) in headers {
        request = request.header(*name, value);
    }
    let response = request.send(body).map_err(|error| Setback::Passing(probe::describe(&error)))?;
    let asked_rest = response.headers().get("retry-after").and_then(|value| {
        Duration::try_from_secs_f64(value.to_str().ok()?.trim().parse().ok()?).ok()
    });
    // The answer's own text is never shown: an error page may repeat the address.
    let status = response.status().as_u16();
    let problem = format!("it answered HTTP {status}");
    match (status, asked_rest) {
        (200..300, _) => {
            let mut answer = String::new();
            // The message has been taken, whatever becomes of the rest of the answer.
            let _ = response.into_body().into_reader().take(64).read_to_string(&mut answer);
            Ok(answer)
        }
        (429 | 503, Some(rest)) => Err(Setback::Busy(problem, rest)),
        (429, None) => Err(Setback::Busy(problem, MINUTE)),
        (408 | 425 | 500.., _) => Err(Setback::Passing(problem)),
        (300..400, _) => {
            Err(Setback::Refused(format!("{problem}, a redirect; give the final address")))
        }
        _ => Err(Setback::Refused(format!("{problem}; check the address and its format"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_own_query() {
        assert_eq!(extended("http://h/a/", "start", "rid=1"), "http://h/a/start?rid=1");
        assert_eq!(extended("http://h/a?create=1#x", "3", "rid=1"), "http://h/a/3?create=1&rid=1");
        assert_eq!(extended("http://h/a/", "", "wait=true"), "http://h/a/?wait=true");
    }
}
