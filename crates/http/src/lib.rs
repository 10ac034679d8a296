//! How dawdle reaches a web server: through the proxy that curl would choose, and trusting the system's certificate
//! authorities. The backends and debuginfod both go this way.
//!
//! It must not know what is asked for or sent.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod authorities;
mod client;
mod error;
mod forwarding;
mod proxy;
mod url;

pub use client::Client;
pub use proxy::Proxy;
pub use url::{Login, Url};
