//! The first Ctrl-C asks every run to stop; the second leaves at once.

use std::sync::LazyLock;

use tokio::sync::watch;

use crate::platform::Interrupts;

/// The listener has a thread of its own, so that it hears Ctrl-C while the engine's is busy.
static INTERRUPTED: LazyLock<watch::Receiver<bool>> = LazyLock::new(|| {
    let (tell, told) = watch::channel(false);
    let listen = || -> std::io::Result<_> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()?;
        let mut interrupts = {
            let _inside = runtime.enter();
            Interrupts::listen()?
        };
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                interrupts.next().await;
                tell.send_replace(true);
                tracing::warn!(
                    "stopping once the requests in flight are answered; Ctrl-C again leaves at once"
                );
                interrupts.next().await;
                std::process::exit(130)
            })
        })
    };
    if let Err(error) = listen() {
        tracing::warn!("Ctrl-C will end the run without waiting for requests in flight: {error}");
    }
    told
});

/// Starts listening, if that has not been done, and gives a future that ends at the first interrupt.
pub fn interrupted() -> impl Future<Output = ()> {
    let mut told = INTERRUPTED.clone();
    async move {
        if told.wait_for(|interrupted| *interrupted).await.is_err() {
            std::future::pending().await
        }
    }
}

/// Whether the user has asked to stop.
pub fn has_come() -> bool {
    *INTERRUPTED.borrow()
}
