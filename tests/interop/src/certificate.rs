//! A certificate that OpenSSL made.

use procura_tests::{Folder, run};
use tokio::process::Command;

/// Writes a certificate for 127.0.0.1 and its key, and gives their paths.
pub async fn self_signed(folder: &Folder) -> (String, String) {
    let (certificate, key) = (folder.path("tls.crt"), folder.path("tls.key"));
    let request = "req -x509 -newkey ed25519 -nodes -subj /CN=loopback \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let mut openssl = Command::new("openssl");
    openssl
        .args(request.split(' '))
        .args(["-out", &certificate, "-keyout", &key]);
    run(&mut openssl).await.success();
    (certificate, key)
}
