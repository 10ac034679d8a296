//! Plain HTTP through a proxy, which is sent the request with the whole URL in its first line. ureq would ask for a
//! tunnel, and most proxies grant one only to port 443.

use std::fmt;

use ureq::{
    Error,
    http::Uri,
    unversioned::transport::{
        Buffers, ConnectionDetails, Connector, NextTimeout, RustlsConnector, TcpConnector, Transport,
    },
};

use crate::proxy::Proxy;

pub struct Forwarding {
    proxy: Uri,
    /// A line of a request's head, or empty.
    login: String,
    tls: RustlsConnector,
}

pub struct Connection {
    to_proxy: Box<dyn Transport>,
    /// Such as `http://db:8123`.
    origin: String,
    login: String,
    is_between_requests: bool,
}

impl Forwarding {
    pub fn to(proxy: &Proxy) -> Forwarding {
        let login = proxy.login.as_ref().map(|login| format!("Proxy-Authorization: {}\r\n", login.header()));
        Forwarding { proxy: proxy.address.uri().clone(), login: login.unwrap_or_default(), tls: Default::default() }
    }
}

impl Connector for Forwarding {
    type Out = Connection;

    fn connect(&self, server: &ConnectionDetails<'_>, _: Option<()>) -> Result<Option<Connection>, Error> {
        let proxy = ConnectionDetails {
            uri: &self.proxy,
            addrs: server.resolver.resolve(&self.proxy, server.config, server.timeout)?,
            current_time: server.current_time.clone(),
            run_connector: server.run_connector.clone(),
            register_shutdown: server.register_shutdown.clone(),
            ..*server
        };
        let socket = TcpConnector::default().connect(&proxy, None::<()>)?;
        Ok(self.tls.connect(&proxy, socket)?.map(|to_proxy| Connection {
            to_proxy: Box::new(to_proxy),
            origin: format!("http://{}", server.uri.authority().map_or("", |authority| authority.as_str())),
            login: self.login.clone(),
            is_between_requests: true,
        }))
    }
}

impl Transport for Connection {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if !std::mem::take(&mut self.is_between_requests) {
            return self.to_proxy.transmit_output(amount, timeout);
        }
        let output = self.to_proxy.buffers().output();
        let (room, head) = (output.len(), &output[..amount]);
        let after = |mark: u8| head.iter().position(|&byte| byte == mark).map_or(amount, |at| at + 1);
        let (path, headers) = (after(b' '), after(b'\n'));
        let parts =
            [&head[..path], self.origin.as_bytes(), &head[path..headers], self.login.as_bytes(), &head[headers..]];
        parts.concat().chunks(room).try_for_each(|piece| {
            self.to_proxy.buffers().output()[..piece.len()].copy_from_slice(piece);
            self.to_proxy.transmit_output(piece.len(), timeout)
        })
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.is_between_requests = true;
        self.to_proxy.await_input(timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.to_proxy.buffers()
    }

    fn is_open(&mut self) -> bool {
        self.to_proxy.is_open()
    }
}

// ureq asks for these. Derived ones would show the login.
impl fmt::Debug for Forwarding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Forwarding")
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_proxy.fmt(f)
    }
}
