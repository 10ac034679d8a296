//! The client.

use std::sync::Arc;

use ureq::{
    Agent,
    config::ConfigBuilder,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
    unversioned::resolver::DefaultResolver,
};

use crate::{
    error::Error,
    forwarding::Forwarding,
    proxy::{Proxy, is_https},
};

/// For one server. It follows no redirect, since another server may need another proxy, and must not get the login.
pub struct Client {
    pub agent: Agent,
    pub proxy: Option<Proxy>,
}

impl Client {
    /// `authorities` are trusted in place of the system's.
    pub fn new(server: &Uri, authorities: Option<RootCerts>, config: ConfigBuilder<AgentScope>) -> Result<Self, Error> {
        let proxy = Proxy::choose(server, |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))?;
        let uses_tls = is_https(server) || proxy.as_ref().is_some_and(|proxy| is_https(proxy.address.uri()));
        let authorities = match authorities {
            Some(given) => given,
            None if uses_tls => crate::authorities::of_system()?,
            None => RootCerts::new_with_certs(&[]),
        };
        #[allow(deprecated, reason = "it lacks post-quantum key exchange, but the other takes minutes to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(authorities);
        let config = config
            .tls_config(tls.build())
            .proxy(proxy.as_ref().map(|proxy| proxy.address.clone()))
            .user_agent(concat!("dawdle/", env!("CARGO_PKG_VERSION")))
            .max_redirects(0)
            .http_status_as_error(false)
            .build();
        let agent = match &proxy {
            Some(proxy) if proxy.forwards => {
                Agent::with_parts(config, Forwarding::to(proxy), DefaultResolver::default())
            }
            _ => config.into(),
        };
        Ok(Client { agent, proxy })
    }

    /// Why a request got no reply, without its URL.
    pub fn describe(&self, error: ureq::Error) -> String {
        let text = match error {
            ureq::Error::Io(error) => error.to_string(),
            ureq::Error::BadUri(_) => "the URL cannot be used".into(),
            ureq::Error::Protocol(_) => {
                "what it sent is not HTTP. Check the port, and whether it wants https://".into()
            }
            error => error.to_string(),
        };
        let hint = match &text {
            text if text.contains("UnknownIssuer") => {
                ". Add the certificate of its authority to the system's, or name it in SSL_CERT_FILE"
            }
            text if text.contains("InvalidContentType") => ". It does not speak TLS: write http://, or another port",
            _ => "",
        };
        let way = self.proxy.as_ref().map(|proxy| format!("through {proxy}: ")).unwrap_or_default();
        format!("{way}{text}{hint}")
    }
}
