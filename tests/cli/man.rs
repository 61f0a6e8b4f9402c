//! `offpeak man`.

use clap::CommandFactory;
use offpeak::cli::Cli;

use crate::sandbox::{Ran, Sandbox};

fn page_names(prefix: &str, command: &clap::Command) -> Vec<String> {
    let name = format!("{prefix}{}", command.get_name());
    let shown = command.get_subcommands().filter(|inner| !inner.is_hide_set());
    let inner = shown.flat_map(|inner| page_names(&format!("{name}-"), inner));
    [format!("pages/{name}.1")].into_iter().chain(inner).collect()
}

#[test]
fn every_command_has_a_page() {
    let sandbox = Sandbox::new();
    let expected = page_names("", &Cli::command());
    assert_eq!(sandbox.json("man --dir pages"), serde_json::json!(expected));
    assert!(expected.iter().all(|page| sandbox.read(page).contains(".SH SYNOPSIS")));
    assert_eq!(sandbox.run("man").expect(0).stdout, sandbox.read("pages/offpeak.1"));
    assert_eq!(
        sandbox.run("man service install").expect(0).stdout,
        sandbox.read("pages/offpeak-service-install.1")
    );
}

#[test]
fn mistakes_are_named() {
    let sandbox = Sandbox::new();
    sandbox.run("man wiat").expect(2).says("did you mean `wait`?");
    sandbox.write("file", "");
    sandbox.run("man --dir file").expect(1).says("cannot write into file");
}

#[test]
#[ignore = "needs groff"]
fn examples_can_be_pasted_from_the_page() {
    let sandbox = Sandbox::new();
    sandbox.write("page.1", sandbox.run("man completions").expect(0).stdout);
    let shown = Ran::of(sandbox.program("groff").args(["-man", "-Tutf8", "-ww", "page.1"]));
    let shown = shown.expect(0).prints(" echo 'eval \"$(offpeak completions zsh)\"' >> ~/.zshrc\n");
    assert_eq!(shown.stderr, "");
}
