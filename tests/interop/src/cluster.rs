//! A real Kubernetes API server and its etcd, with no nodes or controllers.

use std::ffi::OsStr;

use josekit::jwk::alg::rsa::RsaKeyPair;
use procura_tests::{Folder, Process, eventually, free_port, procura, run, run_with_input};
use serde_json::json;
use tokio::process::Command;

use crate::installed;

const ADMIN_TOKEN: &str = "cluster-admin-token";

/// A cluster with RBAC, on free loopback ports. It stops on drop.
pub struct Cluster {
    api_server: Option<Process>,
    _etcd: Process,
    etcd_url: String,
    port: u16,
    folder: Folder,
}

impl Cluster {
    /// Starts an empty cluster and waits until it is ready.
    pub async fn start() -> Self {
        let folder = Folder::new();
        let key = RsaKeyPair::generate(2048).expect("an RSA key");
        folder.write("service-accounts.key", key.to_pem_private_key());
        let admin = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
        folder.write("tokens.csv", admin);

        let etcd_url = format!("http://127.0.0.1:{}", free_port());
        let peer_url = format!("http://127.0.0.1:{}", free_port());
        let mut etcd = Process::spawn(
            program("etcd")
                .args(["--data-dir", &folder.path("etcd"), "--unsafe-no-fsync"])
                .args(["--listen-client-urls", &etcd_url])
                .args(["--advertise-client-urls", &etcd_url])
                .args(["--listen-peer-urls", &peer_url])
                .args(["--initial-advertise-peer-urls", &peer_url])
                .args(["--initial-cluster", &format!("default={peer_url}")]),
        );
        etcd.wait_for_log("ready to serve client requests").await;

        let mut cluster = Self {
            api_server: None,
            _etcd: etcd,
            etcd_url,
            port: free_port(),
            folder,
        };
        cluster.write_kubeconfig("admin", "default", ADMIN_TOKEN);
        cluster.start_api_server().await;
        cluster
    }

    /// Kills the API server. The cluster's objects stay in etcd.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Starts or restarts the API server, at the same URL with the same keys.
    pub async fn start_api_server(&mut self) {
        self.stop_api_server();
        let url = self.url();
        let mut process = Process::spawn(
            program("kube-apiserver")
                .current_dir(self.folder.root())
                .arg(format!("--etcd-servers={}", self.etcd_url))
                .arg(format!("--secure-port={}", self.port))
                .arg(format!("--service-account-issuer={url}"))
                .arg(format!("--service-account-jwks-uri={url}/openid/v1/jwks"))
                .args([
                    "--advertise-address=127.0.0.1",
                    "--authorization-mode=RBAC",
                    "--bind-address=127.0.0.1",
                    "--cert-dir=certificates",
                    "--endpoint-reconciler-type=none",
                    "--service-account-key-file=service-accounts.key",
                    "--service-account-signing-key-file=service-accounts.key",
                    "--token-auth-file=tokens.csv",
                ]),
        );
        process.wait_for_log("Serving securely").await;
        self.api_server = Some(process);
        eventually("the API server to be ready", async || {
            let readiness = run(&mut self.kubectl(&["get", "--raw", "/readyz"])).await;
            (readiness.code == 0).then_some(())
        })
        .await;
    }

    /// The API server's URL, which is also the issuer of its ServiceAccount tokens.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The path of the PEM certificates that its TLS is checked against.
    pub fn ca_file(&self) -> String {
        self.folder.path("certificates/apiserver.crt")
    }

    /// The path of an administrator's kubeconfig, for the namespace `default`.
    pub fn kubeconfig(&self) -> String {
        self.folder.path("default.admin.kubeconfig")
    }

    /// The path of a kubeconfig with the namespace and rights of an existing ServiceAccount.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> String {
        let token = self.token(namespace, account, &self.url()).await;
        self.write_kubeconfig(&format!("account.{account}"), namespace, &token)
    }

    /// A token for an existing ServiceAccount. A pod's default audience is [`Self::url`].
    pub async fn token(&self, namespace: &str, account: &str, audience: &str) -> String {
        let mut kubectl = self.kubectl(&["create", "token", account]);
        kubectl.args(["--namespace", namespace, "--audience", audience]);
        run(&mut kubectl).await.success().trim().to_owned()
    }

    /// Creates or updates the objects in some YAML, as the administrator.
    pub async fn apply(&self, yaml: &str) {
        let mut kubectl = self.kubectl(&["apply", "--validate=false", "--filename=-"]);
        run_with_input(&mut kubectl, yaml).await.success();
    }

    /// `kubectl`, as the administrator.
    pub fn kubectl(&self, arguments: &[&str]) -> Command {
        self.client("kubectl", arguments)
    }

    /// `helm`, as the administrator.
    pub fn helm(&self, arguments: &[&str]) -> Command {
        self.client("helm", arguments)
    }

    /// An HTTP client with the administrator's rights.
    pub fn http_client(&self) -> reqwest::Client {
        let pem = std::fs::read(self.ca_file()).expect("the server's certificates");
        let bearer = format!("Bearer {ADMIN_TOKEN}").parse().expect("a header");
        reqwest::Client::builder()
            .tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem).expect("PEM"))
            .default_headers(
                [(http::header::AUTHORIZATION, bearer)]
                    .into_iter()
                    .collect(),
            )
            .no_proxy()
            .build()
            .expect("an HTTP client")
    }

    /// `procura` with these arguments, and no way to another cluster than the kubeconfig's.
    pub fn procura(kubeconfig: &str, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = procura(arguments);
        for name in ["HTTPS_PROXY", "https_proxy", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(name);
        }
        command.env("KUBECONFIG", kubeconfig);
        command
    }

    fn client(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = program(name);
        command
            .args(arguments)
            .env("HOME", self.folder.root())
            .env("KUBECONFIG", self.kubeconfig());
        command
    }

    fn write_kubeconfig(&self, user: &str, namespace: &str, token: &str) -> String {
        let cluster = json!({"server": self.url(), "certificate-authority": self.ca_file()});
        let context = json!({"cluster": "test", "user": user, "namespace": namespace});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        });
        let name = format!("{namespace}.{user}.kubeconfig");
        self.folder.write(&name, config.to_string())
    }
}

/// With an empty environment, so that no setting of the machine points it at another cluster.
fn program(name: &str) -> Command {
    let mut command = Command::new(installed(&format!("kubernetes/bin/{name}")));
    command.env_clear();
    command
}
