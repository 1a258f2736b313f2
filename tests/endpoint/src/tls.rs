//! TLS for servers on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};

/// An organisation's own CA, with a certificate for `provider.invalid` and 127.0.0.1.
pub struct Authority {
    folder: tempfile::TempDir,
    /// Serves that certificate.
    pub acceptor: TlsAcceptor,
}

impl Authority {
    /// One whose servers offer these protocols, such as `h2`.
    pub fn offering(protocols: &[&str]) -> Self {
        Self::new(protocols).expect("a certificate for tests")
    }

    fn new(protocols: &[&str]) -> Result<Self, Box<dyn std::error::Error>> {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name
            .push(DnType::CommonName, "test authority");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate()?)?;
        let (key, folder) = (KeyPair::generate()?, tempfile::tempdir()?);
        let mut leaf = CertificateParams::new(["provider.invalid", "127.0.0.1"].map(String::from))?;
        // macOS trusts only a short-lived certificate that is marked for a server.
        let year = i32::from(jiff::Zoned::now().year());
        leaf.not_before = rcgen::date_time_ymd(year - 1, 12, 1);
        leaf.not_after = rcgen::date_time_ymd(year + 1, 1, 31);
        leaf.extended_key_usages
            .push(rcgen::ExtendedKeyUsagePurpose::ServerAuth);
        let chain = vec![leaf.signed_by(&key, &root)?.der().clone()];
        std::fs::write(folder.path().join("ca.pem"), root.pem())?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let mut config =
            ServerConfig::builder_with_provider(crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, key)?;
        config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
        Ok(Self {
            folder,
            acceptor: Arc::new(config).into(),
        })
    }

    /// The variable that makes labelmill trust it.
    pub fn variable(&self) -> (&'static str, String) {
        let file = self.folder.path().join("ca.pem");
        ("SSL_CERT_FILE", file.display().to_string())
    }

    /// Serves what is at `inner` over TLS, for as long as the current runtime lasts.
    pub async fn front(&self, inner: SocketAddr) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .expect("a port on loopback");
        let (address, acceptor) = (listener.local_addr(), self.acceptor.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let accepted = acceptor.accept(client);
                tokio::spawn(async move {
                    let (mut client, mut server) =
                        (accepted.await?, TcpStream::connect(inner).await?);
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        address.expect("a port on loopback")
    }
}
