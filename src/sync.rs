//! Threads, locks and the async runtime.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tokio::task::LocalSet;

/// Locks a mutex. What ours guard stays valid even if a holder has panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An async runtime on the thread that calls it. One thread is the fastest way through the journal.
pub struct Runtime(Option<tokio::runtime::Runtime>);

impl Runtime {
    pub fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        Ok(Self(Some(runtime.context("cannot start")?)))
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let runtime = self.0.as_ref().expect("only the drop takes the runtime");
        LocalSet::new().block_on(runtime, work)
    }
}

impl Drop for Runtime {
    /// A name lookup that hangs must not keep the process alive.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    Runtime::new()?.block_on(work)
}

/// Does blocking work on another thread, so that replies are still read meanwhile. Its notices stay this run's.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(with_own_notices(work)).await;
    done.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

/// Wraps work for another thread, so that its notices go where this thread's do.
pub fn with_own_notices<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let dispatch = tracing::dispatcher::get_default(Clone::clone);
    move || tracing::dispatcher::with_default(&dispatch, work)
}
