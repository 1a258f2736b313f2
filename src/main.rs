//! The `labelmill` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hide_panics_on_damaged_files();
    labelmill::main()
}

/// The readers of workbooks and Parquet can panic on a damaged file, which is caught and reported as an error.
fn hide_panics_on_damaged_files() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if !["calamine-", "parquet-"]
            .iter()
            .any(|reader| file.contains(reader))
        {
            report(panic);
        }
    }));
}
