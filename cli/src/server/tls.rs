//! A server's certificate.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub(super) fn acceptor(chain_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain_flag = format!("--tls-cert {}", chain_file.display());
    let key_flag = format!("--tls-key {}", key_file.display());

    // The parser's errors quote the file, which may hold the key, so they are not passed on.
    let chain = CertificateDer::pem_slice_iter(read(chain_file, &chain_flag)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .map_err(|_| anyhow!("{chain_flag} is damaged: it is not valid PEM"))?;
    ensure!(!chain.is_empty(), "{chain_flag} holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(read(key_file, &key_flag)?.as_bytes())
        .map_err(|_| anyhow!("{key_flag} holds no unencrypted PEM private key"))?;

    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| format!("cannot use {key_flag} as the key of {chain_flag}"))?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn read(file: &Path, flag: &str) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {flag}"))?;
    // A chain joined from several files has a byte-order mark for each.
    Ok(text.replace('\u{feff}', ""))
}
