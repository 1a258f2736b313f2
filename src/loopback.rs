//! Plain HTTP, and going without a proxy, are for this machine alone.

use std::net::IpAddr;

use reqwest::Url;

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}
