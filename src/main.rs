fn main() -> std::process::ExitCode {
    callscope::cli::main()
}
