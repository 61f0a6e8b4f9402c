//! An answer, and the headers that every answer carries.

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::Markup;

/// Nothing inline and nothing from elsewhere, so injected text cannot run as a script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Reply {
    status: StatusCode,
    kind: &'static str,
    body: Body,
    allowed: Option<&'static str>,
}

impl Reply {
    pub fn new(kind: &'static str, body: impl Into<Body>) -> Self {
        Self { status: StatusCode::OK, kind, body: body.into(), allowed: None }
    }

    pub fn text(status: StatusCode, body: impl Into<Body>) -> Self {
        Self { status, ..Self::new("text/plain; charset=utf-8", body) }
    }

    /// Refuses a request whose method is not one of the `allowed`.
    pub fn wrong_method(allowed: &'static str, words: &'static str) -> Self {
        Self { allowed: Some(allowed), ..Self::text(StatusCode::METHOD_NOT_ALLOWED, words) }
    }

    pub fn page(status: StatusCode, page: Markup) -> Self {
        Self { status, ..Self::new("text/html; charset=utf-8", page.into_string()) }
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let always = [
            (header::CONTENT_TYPE, self.kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // Addresses hold the token.
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
        ];
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            _ => self.allowed.map(|methods| [(header::ALLOW, methods)]),
        };
        (self.status, always, advice, self.body).into_response()
    }
}
