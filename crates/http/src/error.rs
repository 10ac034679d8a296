//! Why a server cannot be reached.

/// None repeats a URL, which may hold a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a proxy's URL. Write http://HOST:PORT, or https:// or socks5h://, and percent-encode a login in it"
    )]
    Proxy(&'static str),
    #[error("SSL_CERT_FILE and SSL_CERT_DIR lead to no certificate: {0}. Correct them, or unset them")]
    Authorities(String),
}
