fn main() -> std::process::ExitCode {
    offpeak::commands::main()
}
