//! The least that any client must do, for `scripts/bench`: post 2 kB and drop the reply.
//!
//! `bare_loop BASE_URL REQUESTS IN_FLIGHT`. With `https`, it trusts `SSL_CERT_FILE` and speaks HTTP/2.

use std::error::Error;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use reqwest::{Certificate, Client, Url};
use tokio::task::JoinSet;

/// What the endpoint allows on one HTTP/2 connection, of which a client has one.
const STREAMS: usize = 100;

static BODY: [u8; 2048] = [b' '; 2048];
static SENT: AtomicU64 = AtomicU64::new(0);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let [url, requests, in_flight] = &words[..] else {
        return Err("usage: bare_loop BASE_URL REQUESTS IN_FLIGHT".into());
    };
    let url = Url::parse(&format!("{url}/chat/completions"))?;
    let (requests, in_flight): (u64, usize) = (requests.parse()?, in_flight.parse()?);
    let clients = if url.scheme() == "https" {
        let root = Certificate::from_pem(&std::fs::read(std::env::var("SSL_CERT_FILE")?)?)?;
        let client = |_| {
            let builder = Client::builder().no_proxy().tls_certs_only([root.clone()]);
            builder.http2_prior_knowledge().build()
        };
        (0..in_flight.div_ceil(STREAMS))
            .map(client)
            .collect::<Result<_, _>>()?
    } else {
        vec![Client::builder().no_proxy().build()?]
    };
    let mut workers: JoinSet<_> = (clients.iter().cycle().take(in_flight))
        .map(|client| work(client.clone(), url.clone(), requests))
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
