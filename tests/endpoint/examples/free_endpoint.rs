//! A Chat Completions endpoint that costs next to nothing, for `scripts/bench`.
//!
//! `free_endpoint DELAY_MS RATE STALL_MS` prints its base URL and serves until its standard input ends,
//! then prints how many requests it accepted and refused. A `RATE` above 0 is a token bucket of 10, and
//! the first request takes `STALL_MS` longer. The variable `REPLY` replaces what the model says.
//! With the variable `HTTP2` it speaks that over TLS, and prints the file of its CA after the URL.

use std::error::Error;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use axum::http;
use bytes::Bytes;
use h2::server::SendResponse;
use labelmill_endpoint::{Authority, Bucket};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

const MAX_STREAMS: u32 = 100;

/// The right answer for any row whose node is `word`.
const ANSWER: &str = r#"{"id":"c","object":"chat.completion","created":0,"model":"m","choices":[{"index":0,"finish_reason":"stop","message":{"role":"assistant","content":"{\"label\":\"L0\",\"explanation\":\"It names a thing.\",\"confidence\":0.9,\"node_echo\":\"word\",\"span_source\":\"node\"}"}}],"usage":{"prompt_tokens":400,"completion_tokens":30,"total_tokens":430}}"#;
const REFUSAL: &str =
    r#"{"error":{"message":"Too many requests","type":"requests","code":"rate_limit_exceeded"}}"#;

struct Server {
    delay: Duration,
    stall: Duration,
    bucket: Option<Bucket>,
    answer: Canned,
    refusal: Canned,
    not_found: Canned,
    accepted: AtomicU64,
    refused: AtomicU64,
}

/// A response, and its whole text in HTTP/1.1.
struct Canned {
    status: u16,
    body: Bytes,
    text: String,
}

impl Canned {
    fn new(status: u16, body: &str) -> Self {
        let wait = if status == 429 {
            "retry-after: 1\r\n"
        } else {
            ""
        };
        let length = body.len();
        let text = format!(
            "HTTP/1.1 {status} -\r\n{wait}content-type: application/json\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        let body = body.to_owned().into();
        Self { status, body, text }
    }
}

impl Server {
    async fn respond(&self, is_post: bool) -> &Canned {
        if !is_post {
            return &self.not_found;
        }
        if self.bucket.as_ref().is_some_and(|bucket| !bucket.take()) {
            self.refused.fetch_add(1, Relaxed);
            return &self.refusal;
        }
        let delay = match self.accepted.fetch_add(1, Relaxed) {
            0 => self.delay + self.stall,
            _ => self.delay,
        };
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        &self.answer
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<u32> = std::env::args()
        .skip(1)
        .map(|word| word.parse())
        .collect::<Result<_, _>>()?;
    let [delay, rate, stall] = numbers[..] else {
        return Err("usage: free_endpoint DELAY_MS RATE STALL_MS".into());
    };
    let mut answer: serde_json::Value = serde_json::from_str(ANSWER)?;
    if let Ok(reply) = std::env::var("REPLY") {
        answer["choices"][0]["message"]["content"] = reply.into();
    }
    let server: &Server = Box::leak(Box::new(Server {
        delay: Duration::from_millis(delay.into()),
        stall: Duration::from_millis(stall.into()),
        bucket: (rate > 0).then(|| Bucket::new(rate.into(), 10.0)),
        answer: Canned::new(200, &answer.to_string()),
        refusal: Canned::new(429, REFUSAL),
        not_found: Canned::new(404, "{}"),
        accepted: AtomicU64::new(0),
        refused: AtomicU64::new(0),
    }));
    let authority = std::env::var_os("HTTP2").map(|_| Authority::offering(&["h2"]));
    let tls = authority
        .as_ref()
        .map(|authority| (authority.acceptor.clone(), authority.variable().1));
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(authority);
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
            let address = listener.local_addr()?;
            let Some((acceptor, file)) = tls else {
                println!("http://{address}/v1");
                loop {
                    tokio::spawn(serve(server, listener.accept().await?.0));
                }
            };
            println!("https://{address}/v1 {file}");
            loop {
                tokio::spawn(serve_http2(
                    server,
                    acceptor.clone(),
                    listener.accept().await?.0,
                ));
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
        let response = server.respond(request.starts_with(b"POST")).await;
        request.clear();
        stream.write_all(response.text.as_bytes()).await?;
    }
    Ok(())
}

async fn serve_http2(
    server: &'static Server,
    acceptor: TlsAcceptor,
    stream: TcpStream,
) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut builder = h2::server::Builder::new();
    builder
        .max_concurrent_streams(MAX_STREAMS)
        .initial_connection_window_size(1 << 20);
    let mut connection = builder
        .handshake(acceptor.accept(stream).await.ok()?)
        .await
        .ok()?;
    loop {
        let (request, respond) = connection.accept().await?.ok()?;
        tokio::spawn(answer(server, request, respond));
    }
}

async fn answer(
    server: &Server,
    mut request: http::Request<h2::RecvStream>,
    mut respond: SendResponse<Bytes>,
) -> Option<()> {
    let body = request.body_mut();
    while let Some(chunk) = body.data().await {
        body.flow_control()
            .release_capacity(chunk.ok()?.len())
            .ok()?;
    }
    let response = server.respond(request.method() == http::Method::POST).await;
    let head = http::Response::builder()
        .status(response.status)
        .header("content-type", "application/json");
    let mut stream = respond.send_response(head.body(()).ok()?, false).ok()?;
    stream.send_data(response.body.clone(), true).ok()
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
