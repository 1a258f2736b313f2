//! Signals and the console, where they differ between operating systems.

use std::io;

use super::console::show_notice;
use labelmill::{Engine, Level, Notice};

/// The first Ctrl-C cancels the engine's runs; the second leaves at once.
pub fn cancel_on_interrupt(engine: Engine) {
    let warn = |text: &str| show_notice(Notice::new(Level::WARN, text));
    let listen = || -> io::Result<_> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let mut interrupts = {
            let _inside = runtime.enter();
            Interrupts::listen()?
        };
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(interrupts.next());
            engine.cancel();
            warn("stopping once the requests in flight are answered; Ctrl-C again leaves at once");
            runtime.block_on(interrupts.next());
            std::process::exit(130)
        })
    };
    if let Err(error) = listen() {
        warn(&format!(
            "Ctrl-C will end the run without waiting for requests in flight: {error}"
        ));
    }
}

/// Whether the terminal on standard error obeys colour codes. Asking makes Windows' own console do so.
pub fn obeys_colour_codes() -> bool {
    #[cfg(windows)]
    return ::console::Term::stderr().features().colors_supported();
    #[cfg(unix)]
    true
}

/// Ctrl-C, and the system's polite request to end. Listening starts when this is made.
struct Interrupts {
    #[cfg(unix)]
    signals: [tokio::signal::unix::Signal; 2],
    #[cfg(windows)]
    signals: (
        tokio::signal::windows::CtrlC,
        tokio::signal::windows::CtrlBreak,
    ),
}

impl Interrupts {
    #[cfg(unix)]
    fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Once caught, passing a limit on file size is a failed write like a full disk, and no longer fatal.
        drop(signal(SignalKind::from_raw(
            rustix::process::Signal::XFSZ.as_raw(),
        ))?);
        Ok(Self {
            signals: [
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            ],
        })
    }

    #[cfg(windows)]
    fn listen() -> io::Result<Self> {
        Ok(Self {
            signals: (
                tokio::signal::windows::ctrl_c()?,
                tokio::signal::windows::ctrl_break()?,
            ),
        })
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        let [first, second] = &mut self.signals;
        #[cfg(windows)]
        let (first, second) = &mut self.signals;
        tokio::select! {
            _ = first.recv() => {}
            _ = second.recv() => {}
        }
    }
}

/// Hands a local page to the user's browser, without a shell and without waiting.
pub fn show_in_browser(page: &std::path::Path) -> io::Result<()> {
    use std::process::Stdio;
    let (program, first): (_, &[&str]) = match std::env::consts::OS {
        "windows" => ("rundll32", &["url.dll,FileProtocolHandler"]),
        "macos" => ("open", &[]),
        _ => ("xdg-open", &[]),
    };
    let mut opener = std::process::Command::new(program);
    opener
        .args(first)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    opener.spawn().map(drop)
}

/// The readers of workbooks, Parquet and PDF can panic on a damaged file, which is caught and reported as an error.
pub fn hide_panics_on_damaged_files() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if !["calamine-", "parquet-", "pdf-extract-", "lopdf-"]
            .iter()
            .any(|reader| file.contains(reader))
        {
            report(panic);
        }
    }));
}
