use super::*;

fn parse_with(url: &str, variables: &[(&str, &str)]) -> Result<Address, InputError> {
    let usual = [("USER", "me"), ("PGPASSWORD", "from-env"), ("PGSYSCONFDIR", "/no/such/dir")];
    Address::parse(url, &|name| {
        let found = variables.iter().chain(&usual).find(|(known, _)| *known == name);
        found.map(|(_, value)| (*value).into())
    })
}

fn parse(url: &str) -> Result<Address, InputError> {
    parse_with(url, &[])
}

#[test]
fn each_part_is_read_or_filled_in() {
    for (url, shown, user, password) in [
        ("postgres://db/x?schema=two", "db:5432/x?schema=two", "me", "from-env"),
        ("postgres://db", "db:5432/me", "me", "from-env"),
        ("postgres://u:p%40%2F@db:6432/%E6%97%A5", "db:6432/日", "u", "p@/"),
        ("postgres://u:a@b/c:d#e@[::1]:1/x", "[::1]:1/x", "u", "a@b/c:d#e"),
        ("postgres:///x?host=/run/pg&user=a@b&password=q", "/run/pg:5432/x", "a@b", "q"),
        ("postgres://u:a?b@db/x", "db:5432/x", "u", "a?b"),
        ("postgres://u:12?b?@db?schema=two", "db:5432/u?schema=two", "u", "12?b?"),
        ("postgres://u:a?host=b@db/x", "db:5432/x", "u", "a?host=b"),
        ("postgres://db:1?user=a@b&password=c?d", "db:1/a@b", "a@b", "c?d"),
        ("postgres://a:1,[::1],b:2/x", "a:1,[::1]:5432,b:2/x", "me", "from-env"),
        ("postgres:///x?host=a,b&port=1", "a:1,b:1/x", "me", "from-env"),
        ("postgres://db/x?hostaddr=10.0.0.1", "10.0.0.1:5432/x", "me", "from-env"),
        ("postgres://日本語.jp/x", "xn--wgv71a119e.jp:5432/x", "me", "from-env"),
    ] {
        let address = parse(url).unwrap();
        assert_eq!((address.to_string().as_str(), address.user.as_str()), (shown, user));
        assert_eq!(address.password.as_deref(), Some(password));
        let bare = parse(&without_password(url)).unwrap();
        assert_eq!(bare, Address { password: Some(Secret::new("from-env")), ..address });
    }
}

#[test]
fn roots_that_are_named_are_checked() {
    for (query, mode) in [
        ("", SslMode::Prefer),
        ("sslmode=require", SslMode::Require),
        ("ssl=true", SslMode::Require),
        ("requiressl=1", SslMode::Require),
        ("ssl=true&sslmode=verify-full", SslMode::VerifyFull),
        ("sslmode=require&sslrootcert=/ca.pem", SslMode::VerifyCa),
        ("sslmode=verify-ca", SslMode::VerifyFull),
        ("sslrootcert=system", SslMode::VerifyFull),
    ] {
        assert_eq!(parse(&format!("postgres://db/x?{query}")).unwrap().encryption.mode, mode);
    }
}

#[test]
fn the_url_beats_the_service_file_and_that_beats_the_environment() {
    let home = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(home.path().join(name), text).unwrap();
    write(".pg_service.conf", "\u{feff}[ours]\r\nhost=db\r\nport=1\r\ndbname=y\r\n");
    write("pg_service.conf", "[ours]\nhost=unread\n[shared]\nhost=system\n");
    write("other.conf", "[ours]\nhost=other\n");
    let home = home.path().to_str().unwrap();
    let usual = [("HOME", home), ("PGSYSCONFDIR", home), ("PGPORT", "2"), ("PGSERVICE", "ours")];
    let read = |url, more: &[_]| parse_with(url, &[more, &usual].concat());
    assert_eq!(read("postgres://", &[]).unwrap().to_string(), "db:1/y");
    assert_eq!(read("postgres:///x", &[]).unwrap().to_string(), "db:1/x");
    assert_eq!(read("postgres://?service=shared", &[]).unwrap().to_string(), "system:2/me");
    let other = [("PGSERVICEFILE", "other.conf"), (Address::START_DIR, home)];
    let other = read("postgres://", &other).unwrap();
    assert!(other.to_string() == "other:2/me" && other.has_relative_path());
    let error = read("postgres://db/x", &[("PGSERVICE", "gone")]).unwrap_err().to_string();
    assert!(error.contains("PGSERVICE") && error.contains(".pg_service.conf"), "{error}");
}

#[test]
fn what_cannot_be_obeyed_is_refused_by_name() {
    for (key, variable, value) in [
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("target_session_attrs", "PGTARGETSESSIONATTRS", "standby"),
        ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
        ("sslnegotiation", "PGSSLNEGOTIATION", "direct"),
        ("sslcertmode", "PGSSLCERTMODE", "require"),
        ("sslcrl", "PGSSLCRL", "/root.crl"),
        ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", "TLSv1.1"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("options", "PGOPTIONS", "--default-transaction-read-only=on"),
        ("hostaddr", "PGHOSTADDR", "db"),
        ("host", "PGHOST", "db:5432"),
        ("host", "PGHOST", "./sockets"),
        ("port", "PGPORT", "1,2"),
        ("port", "PGPORT", "0"),
        ("service", "PGSERVICE", "gone"),
    ] {
        let usual = [("PGHOST", "/run/pg"), ("PGSSLMODE", "verify-full")];
        let error = parse_with(&format!("postgres:///x?{key}={value}"), &usual).unwrap_err();
        assert!(error.message.contains(&format!("`{key}`")) && error.hint.is_some(), "{error}");
        let error = parse_with("postgres:///x", &[&[(variable, value)], &usual[..]].concat());
        assert!(error.unwrap_err().message.starts_with(variable), "{variable}");
    }
    let error = parse("postgres://db/x?options=-csearch_path%3Dmine").unwrap_err();
    assert!(error.to_string().contains("schema=NAME"), "{error}");
    parse_with("postgres://db/x", &[("PGOPTIONS", "-csearch_path=mine")]).unwrap();
}

#[test]
fn no_error_shows_a_password() {
    for url in [
        "postgres://u:hunter2/?x@db/x",
        "postgres://u:a@b?hunter2=1@db/x",
        "postgres://u:hunter2/x",
        "postgres://u:hunter2%00@db/x",
        "postgres://db/x?pasword=hunter2",
        "postgres://db/x?pasword=a@hunter2",
        "postgres://db/x?sslmode=hunter2",
        "postgres://db/x?sslpassword=hunter2",
        "postgres://db/x?service=hunter2",
        "postgres://db/x?schema=hunter2;",
    ] {
        assert!(!format!("{:?}", parse(url).unwrap_err()).contains("hunter2"), "{url}");
    }
}
