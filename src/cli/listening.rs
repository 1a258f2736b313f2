//! The flags of a command that listens for HTTP.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;

use labelmill::{Server, ServerOptions};

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct Listening {
    /// The address to listen on; 0.0.0.0 lets other machines in
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// The port; 0 takes any free one
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// A DNS name by which it is reached; may be repeated
    #[arg(long, value_name = "NAME")]
    server_name: Vec<String>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP beyond this machine
    #[arg(long)]
    allow_insecure_http: bool,
}

impl Listening {
    pub fn bind(self, usual_port: u16) -> labelmill::Result<Server> {
        Server::bind(&ServerOptions {
            host: self.host,
            port: self.port.unwrap_or(usual_port),
            tls: self.tls_certificate.zip(self.tls_key),
            allow_insecure_http: self.allow_insecure_http,
            server_names: self.server_name,
        })
    }
}
