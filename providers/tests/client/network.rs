//! TLS and proxies. `provider.invalid` is never looked up: only a proxy on loopback hears of it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use labelmill_endpoint::{Authority, Endpoint as Server, Response};
use labelmill_providers::{Client, Endpoint, Env, Fault, FaultKind, Settings};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::{DIALECTS, ask, connect, request, settings, with};

/// `me:pw`
const LOGIN: &str = "Basic bWU6cHc=";

async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = std::io::Result<(u64, u64)>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(serve(client));
        }
    });
    address
}

/// A proxy that wants [`LOGIN`], and leads every tunnel to `inner`. It keeps the head of each request.
async fn tunnelling(inner: SocketAddr, heads: &Arc<Mutex<Vec<String>>>) -> SocketAddr {
    let heads = Arc::clone(heads);
    listen(move |mut client| {
        let heads = Arc::clone(&heads);
        async move {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                head.push(client.read_u8().await?.into());
            }
            let status = if head.contains(LOGIN) {
                "200 OK"
            } else {
                "407 Login"
            };
            heads.lock().unwrap().push(head);
            client
                .write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes())
                .await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(inner).await?).await
        }
    })
    .await
}

fn address(server: &Server) -> SocketAddr {
    server
        .origin()
        .trim_start_matches("http://")
        .parse()
        .unwrap()
}

fn at(server: &Server, url: &str) -> Settings {
    with(settings(server, DIALECTS[0]), |it| {
        it.base_url = Some(url.into())
    })
}

async fn fault(settings: &Settings, env: &Env) -> Fault {
    ask(&connect(settings, env).await, &request("dog"))
        .await
        .unwrap_err()
}

#[tokio::test]
async fn https_needs_a_certificate_of_a_trusted_authority() {
    let (server, ours, other) = (
        Server::labelling("A"),
        Authority::offering(&[]),
        Authority::offering(&[]),
    );
    let settings = at(
        &server,
        &format!("https://{}", ours.front(address(&server)).await),
    );
    let refused = fault(&settings, &Env::from_iter([other.variable()])).await;
    assert!(
        refused.kind == FaultKind::Fatal && refused.message.contains("SSL_CERT_FILE"),
        "{refused}"
    );
    assert_eq!(server.requests().len(), 0);
    ask(
        &connect(&settings, &Env::from_iter([ours.variable()])).await,
        &request("dog"),
    )
    .await
    .unwrap();
    assert!(
        server.calls()[0]
            .header("user-agent")
            .unwrap()
            .starts_with("labelmill/")
    );
}

#[tokio::test]
async fn https_goes_through_a_proxy_in_one_tunnel_that_keeps_both_logins_apart() {
    let (server, authority, heads) = (
        Server::labelling("A"),
        Authority::offering(&[]),
        Arc::default(),
    );
    let plain = tunnelling(authority.front(address(&server)).await, &heads).await;
    let secure = authority.front(plain).await;
    let through = |proxy: String| Env::from_iter([authority.variable(), ("HTTPS_PROXY", proxy)]);
    let settings = at(&server, "https://provider.invalid");
    for proxy in [
        format!("http://me:pw@{plain}"),
        format!("me:pw@{plain}"),
        format!("https://me:pw@{secure}"),
    ] {
        let client = connect(&settings, &through(proxy)).await;
        for text in ["dog", "cat"] {
            ask(&client, &request(text)).await.unwrap();
        }
        let [head] = <[String; 1]>::try_from(std::mem::take(&mut *heads.lock().unwrap())).unwrap();
        assert!(
            head.starts_with("CONNECT provider.invalid:443 ") && !head.contains(crate::KEY),
            "{head}"
        );
    }
    assert!(
        server
            .calls()
            .iter()
            .all(|call| call.header("proxy-authorization").is_none())
    );

    let no_login = fault(&settings, &through(format!("http://{plain}"))).await;
    assert!(
        no_login.kind == FaultKind::Fatal && no_login.message.contains("wants a login"),
        "{no_login}"
    );
    let misnamed = fault(
        &at(&server, "https://other.invalid"),
        &through(format!("me:pw@{plain}")),
    )
    .await;
    assert!(
        misnamed
            .message
            .starts_with("cannot trust other.invalid (through the proxy"),
        "{misnamed}"
    );
    assert_eq!(server.count(), 6);
}

#[tokio::test]
async fn a_proxy_serves_other_hosts_but_never_loopback() {
    let (server, proxy) = (
        Server::labelling("A"),
        Server::start(|_| Response::text("by proxy")),
    );
    let env = Env::from_iter([("http_proxy", proxy.origin().replace("//", "//me:pw@"))]);
    let near = settings(&server, DIALECTS[0]);
    ask(&connect(&near, &env).await, &request("dog"))
        .await
        .unwrap();
    assert_eq!((server.count(), proxy.count()), (1, 0));

    // The name is never looked up: the request goes to the proxy, which answers it itself.
    let far = with(near, |it| {
        it.base_url = Some("http://provider.invalid".into());
        it.allow_insecure_http = true;
    });
    assert_eq!(
        ask(&connect(&far, &env).await, &request("dog"))
            .await
            .unwrap()
            .text,
        "by proxy"
    );
    let call = &proxy.calls()[0];
    assert_eq!(
        (call.header("host"), call.header("proxy-authorization")),
        (Some("provider.invalid"), Some(LOGIN))
    );
}

#[tokio::test]
async fn a_proxy_that_cannot_be_used_is_refused_and_never_gone_round() {
    let settings = at(&Server::labelling("A"), "https://provider.invalid");
    let attempt = async |variables: &[(&str, &str)]| {
        let env = Env::from_iter(variables.iter().copied());
        Client::connect(Endpoint::resolve(&settings, &env).unwrap(), &env).await
    };
    for proxy in [
        "socks5://me:canary@127.0.0.1:1080",
        "ftp://127.0.0.1",
        "canary:1/x@127.0.0.1:1",
        "http://",
    ] {
        let error = attempt(&[("ALL_PROXY", proxy)])
            .await
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("ALL_PROXY is not") && !error.contains("canary"),
            "{error}"
        );
    }
    attempt(&[
        ("ALL_PROXY", "socks5://127.0.0.1:1080"),
        ("no_proxy", ".invalid"),
    ])
    .await
    .unwrap();
}
