//! The least that any client must do, for `scripts/bench`: post 2 kB and drop the reply.
//!
//! `bare_loop BASE_URL REQUESTS IN_FLIGHT`

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use reqwest::{Client, Url};
use tokio::task::JoinSet;

static BODY: [u8; 2048] = [b' '; 2048];
static SENT: AtomicU64 = AtomicU64::new(0);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [url, requests, in_flight] = &words[..] else {
        return Err("usage: bare_loop BASE_URL REQUESTS IN_FLIGHT".into());
    };
    let url = Url::parse(&format!("{url}/chat/completions"))?;
    let (client, requests) = (Client::builder().no_proxy().build()?, requests.parse()?);
    let mut workers: JoinSet<_> = (0..in_flight.parse::<usize>()?)
        .map(|_| work(client.clone(), url.clone(), requests))
        .collect();
    while let Some(worker) = workers.join_next().await {
        worker??;
    }
    Ok(())
}

async fn work(client: Client, url: Url, requests: u64) -> reqwest::Result<()> {
    while SENT.fetch_add(1, Relaxed) < requests {
        let request = client
            .post(url.clone())
            .header("content-type", "application/json")
            .body(&BODY[..]);
        request.send().await?.error_for_status()?.bytes().await?;
    }
    Ok(())
}
