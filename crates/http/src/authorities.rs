//! The certificate authorities that the machine trusts.

use std::{env, sync::LazyLock};

use ureq::tls::{Certificate, RootCerts};

use crate::error::Error;

/// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR` if either is set, and else the distribution's.
pub fn of_system() -> Result<RootCerts, Error> {
    static FOUND: LazyLock<Result<RootCerts, Error>> = LazyLock::new(load);
    FOUND.clone()
}

fn load() -> Result<RootCerts, Error> {
    let found = rustls_native_certs::load_native_certs();
    if !found.certs.is_empty() {
        return Ok(found.certs.iter().map(|der| Certificate::from_der(der).to_owned()).into());
    }
    if ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| env::var_os(name).is_some_and(|path| !path.is_empty())) {
        let why = found.errors.first().map_or("none there is in PEM".into(), ToString::to_string);
        return Err(Error::Authorities(why));
    }
    // A container may hold nothing but the static binary.
    Ok(RootCerts::WebPki)
}
