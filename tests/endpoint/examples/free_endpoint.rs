//! A Chat Completions endpoint that costs next to nothing, for `scripts/bench`.
//!
//! `free_endpoint DELAY_MS RATE STALL_MS` prints its base URL and serves until its standard input ends,
//! then prints how many requests it accepted and refused. A `RATE` above 0 is a token bucket of 10, and
//! the first request takes `STALL_MS` longer. The variable `REPLY` replaces what the model says.

use std::error::Error;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use labelmill_endpoint::Bucket;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

/// The right answer for any row whose node is `word`.
const ANSWER: &str = r#"{"id":"c","object":"chat.completion","created":0,"model":"m","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"{\"label\":\"L0\",\"explanation\":\"It names a thing.\",\"confidence\":0.9,\"node_echo\":\"word\",\"span_source\":\"node\"}"}}],"usage":{"prompt_tokens":400,"completion_tokens":30,"total_tokens":430}}"#;
const REFUSAL: &str =
    r#"{"error":{"message":"Too many requests","type":"requests","code":"rate_limit_exceeded"}}"#;

struct Server {
    delay: Duration,
    stall: Duration,
    bucket: Option<Bucket>,
    answer: String,
    refusal: String,
    not_found: String,
    accepted: AtomicU64,
    refused: AtomicU64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<u32> = std::env::args()
        .skip(1)
        .map(|word| word.parse())
        .collect::<Result<_, _>>()?;
    let [delay, rate, stall] = numbers[..] else {
        return Err("usage: free_endpoint DELAY_MS RATE STALL_MS".into());
    };
    let response = |status: &str, body: &str| {
        format!(
            "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let mut answer: serde_json::Value = serde_json::from_str(ANSWER)?;
    if let Ok(reply) = std::env::var("REPLY") {
        answer["choices"][0]["message"]["content"] = reply.into();
    }
    let server: &Server = Box::leak(Box::new(Server {
        delay: Duration::from_millis(delay.into()),
        stall: Duration::from_millis(stall.into()),
        bucket: (rate > 0).then(|| Bucket::new(rate.into(), 10.0)),
        answer: response("200 OK", &answer.to_string()),
        refusal: response("429 Too Many Requests\r\nretry-after: 1", REFUSAL),
        not_found: response("404 Not Found", "{}"),
        accepted: AtomicU64::new(0),
        refused: AtomicU64::new(0),
    }));
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = writeln!(
            io::stdout(),
            "{} {}",
            server.accepted.load(Relaxed),
            server.refused.load(Relaxed)
        );
        std::process::exit(0);
    });
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let listener = socket.listen(16_384)?;
            println!("http://{}/v1", listener.local_addr()?);
            loop {
                tokio::spawn(serve(server, listener.accept().await?.0));
            }
        })
}

async fn serve(server: &Server, mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut request = Vec::with_capacity(4096);
    while stream.read_buf(&mut request).await? > 0 {
        if length(&request).is_none_or(|length| request.len() < length) {
            continue;
        }
        let response = if !request.starts_with(b"POST") {
            &server.not_found
        } else if server.bucket.as_ref().is_some_and(|bucket| !bucket.take()) {
            server.refused.fetch_add(1, Relaxed);
            &server.refusal
        } else {
            let first = server.accepted.fetch_add(1, Relaxed) == 0;
            let delay = if first {
                server.delay + server.stall
            } else {
                server.delay
            };
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            &server.answer
        };
        request.clear();
        stream.write_all(response.as_bytes()).await?;
    }
    Ok(())
}

/// The length of a whole request, once its head is in.
fn length(request: &[u8]) -> Option<usize> {
    let (mut head, mut body) = (0, 0);
    for line in request.split_inclusive(|byte| *byte == b'\n') {
        head += line.len();
        match line.split_at_checked(15) {
            Some((name, value)) if name.eq_ignore_ascii_case(b"content-length:") => {
                body = str::from_utf8(value).ok()?.trim().parse().ok()?;
            }
            _ if line == b"\r\n" => return Some(head + body),
            _ => {}
        }
    }
    None
}
