//! Adds a row's files to its request, reading them only when it is about to go.

use std::rc::Rc;

use labelmill_codebook::estimate_tokens;
use labelmill_providers::{Fault, FaultKind, MediaProfile};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use crate::dataset::{Content, FileRoots};
use crate::engine::{Answer, Answerer, Call, Local, Stop};
use crate::figures::hex;
use crate::sync::unblock;

/// The kibibytes of the files in flight. Each is held once as it is, and once as base64.
const MAX_KIB: u32 = 48 << 10;
/// The same for batch jobs, whose size it sets.
const MAX_KIB_IN_JOBS: u32 = 140 << 10;
/// Decoding a photograph can take a hundred megabytes.
const MAX_READERS: usize = 2;

pub struct Attaching {
    inner: Rc<dyn Answerer>,
    roots: FileRoots,
    media: MediaProfile,
    stop: Stop,
    readers: Semaphore,
    room: Semaphore,
}

impl Attaching {
    pub fn new(
        inner: Rc<dyn Answerer>,
        roots: FileRoots,
        media: MediaProfile,
        is_batch: bool,
        stop: Stop,
    ) -> Self {
        let room = if is_batch { MAX_KIB_IN_JOBS } else { MAX_KIB };
        Self {
            inner,
            roots,
            media,
            stop,
            readers: Semaphore::new(MAX_READERS),
            room: Semaphore::new(room as usize),
        }
    }

    async fn ask(&self, call: &Call) -> Option<Answer> {
        let reader = self.stop.unless(self.readers.acquire()).await?;
        let (mut call, mut digests, mut bytes) = (call.clone(), Vec::new(), 0);
        let (roots, names) = (self.roots.clone(), call.example.files.clone());
        // If it fails, so will loading, which names the file.
        let files_hash = unblock(move || roots.contents_hash(&names).ok()).await;
        for name in &Rc::clone(&call.example).files {
            let (roots, media, cell) = (self.roots.clone(), self.media, name.clone());
            match unblock(move || roots.load(&cell, &media)).await {
                Ok(Content::Attached(attachment)) => {
                    bytes += attachment.size();
                    call.tokens += attachment.tokens();
                    digests.push(hex(attachment.digest()));
                    call.request.attachments.push(attachment);
                }
                Ok(Content::Text(text)) => {
                    bytes += text.len();
                    call.tokens += estimate_tokens(&text);
                    digests.push(hex(&Sha256::digest(&text)));
                    call.request.row += &format!(
                        "\n\nThe text of the item's file:\n{}",
                        serde_json::json!(text)
                    );
                }
                Err(error) => {
                    let fault =
                        Fault::new(FaultKind::Rejected, format!("cannot send {name}: {error}"));
                    return Some(Answer::immediate(Err(fault)));
                }
            }
        }
        // A file's name could give its label away, so the model is not told it.
        if !call.request.attachments.is_empty() {
            call.request.row += "\n\nWhat is attached belongs to the item.";
        }
        let kib = (bytes >> 10).min(MAX_KIB as usize) as u32;
        let _room = self.stop.unless(self.room.acquire_many(kib)).await?;
        drop(reader);
        let mut answer = self.inner.answer(&call).await?;
        answer.files_hash = files_hash.filter(|_| !digests.is_empty());
        answer.file_digests = digests;
        Some(answer)
    }
}

impl Answerer for Attaching {
    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }

    fn answer<'a>(&'a self, call: &'a Call) -> Local<'a, Option<Answer>> {
        Box::pin(self.ask(call))
    }
}
