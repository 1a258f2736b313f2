//! The `labelmill` program: a client of the library, which can use only its public API.

mod app;
mod cli;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // The shells of Windows leave `*.csv` for the program to expand.
    #[cfg(windows)]
    let words = wild::args_os();
    #[cfg(not(windows))]
    let words = std::env::args_os();
    cli::main(words.collect())
}
