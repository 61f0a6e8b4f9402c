//! One POST to an address that is a secret.

use std::time::{Duration, SystemTime};

use hyper::HeaderMap;
use offpeak_core::model::duration::MINUTE;
use offpeak_core::model::target::{Scheme, Target};
use offpeak_core::notice::delivery::DeliveryError;
use url::Url;

use crate::os::clock;
use crate::runtime::probe::{self, Network};

const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The parser's error is not shown, because it may quote the address.
pub fn target(url: &str) -> Result<Target, DeliveryError> {
    let target = url.parse().ok().filter(|target: &Target| target.scheme() != Scheme::Tcp);
    target.ok_or_else(|| DeliveryError::Refused("its address is not a web address".into()))
}

/// `url` with one more path segment and one more query parameter. Either may be empty.
pub fn extended(url: &str, segment: &str, parameter: &str) -> String {
    let Ok(mut url) = Url::parse(url) else { return url.into() };
    url.set_fragment(None);
    if !segment.is_empty() {
        url.set_path(&format!("{}/{segment}", url.path().trim_end_matches('/')));
    }
    let query = [url.query().unwrap_or_default(), parameter].join("&");
    url.set_query(Some(query.trim_matches('&')).filter(|query| !query.is_empty()));
    url.into()
}

/// Gives the body of the answer, if it is short.
pub fn post(url: &str, headers: &[(&str, String)], body: &str) -> Result<String, DeliveryError> {
    let (target, network) = (target(url)?, Network::default());
    let client =
        network.client(&target, TIME_LIMIT).map_err(|it| DeliveryError::Refused(it.message))?;
    let response =
        client.post(headers, body).map_err(|it| DeliveryError::Temporary(probe::describe(&it)))?;
    let now = SystemTime::try_from(clock::now()).ok();
    let asked_delay = now.and_then(|now| retry_after(response.headers(), now));
    // The answer's own text is never shown: an error page may repeat the address.
    let status = response.status().as_u16();
    let problem = format!("it answered HTTP {status}");
    match (status, asked_delay) {
        (200..300, _) => Ok(response.into_body()),
        (408 | 425 | 429 | 500.., Some(delay)) => Err(DeliveryError::Busy(problem, delay)),
        (429, None) => Err(DeliveryError::Busy(problem, MINUTE)),
        (408 | 425 | 500.., _) => Err(DeliveryError::Temporary(problem)),
        (300..400, _) => {
            Err(DeliveryError::Refused(format!("{problem}, a redirect; give the final address")))
        }
        _ => Err(DeliveryError::Refused(format!("{problem}; check the address and its format"))),
    }
}

/// `Retry-After` is seconds or a date. A date is measured from the answer's own `Date`, since the
/// two clocks may differ.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |name| httpdate::parse_http_date(header(name)?).ok();
    match date("retry-after") {
        Some(until) => Some(until.duration_since(date("date").unwrap_or(now)).unwrap_or_default()),
        None => Duration::try_from_secs_f64(header("retry-after")?.parse().ok()?).ok(),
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
        assert_eq!(extended("http://h/a?create=1", "log", ""), "http://h/a/log?create=1");
        assert_eq!(extended("http://h/a", "", ""), "http://h/a");
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:00:00 GMT").unwrap();
        for (asked, date, seconds) in [
            ("90", "", Some(90)),
            ("Sun, 06 Nov 1994 08:30:00 GMT", "", Some(1800)),
            ("Sunday, 06-Nov-94 08:30:00 GMT", "", Some(1800)),
            ("Sun Nov  6 08:30:00 1994", "Sun, 06 Nov 1994 08:29:00 GMT", Some(60)),
            ("Sun, 06 Nov 1994 07:00:00 GMT", "", Some(0)),
            ("-1", "", None),
            ("soon", "", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("retry-after", asked.parse().unwrap());
            headers.insert("date", date.parse().unwrap());
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{asked}");
        }
    }
}
