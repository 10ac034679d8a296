//! Which proxy a request goes through. `docs/reference/backends.md` has the rules, which are curl's.

use std::{fmt, net::IpAddr};

use ipnet::IpNet;
use ureq::{ProxyProtocol, http::Uri};

use crate::{
    error::Error,
    url::{Login, Url},
};

/// It displays as the variable that named it.
pub struct Proxy {
    variable: &'static str,
    pub(crate) address: ureq::Proxy,
    pub login: Option<Login>,
    /// It is handed the request itself, and may answer in the server's place. Otherwise it makes a tunnel.
    pub(crate) forwards: bool,
}

impl Proxy {
    pub(crate) fn choose(server: &Uri, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, Error> {
        let first_set = |names: [&'static str; 2]| {
            names.into_iter().find_map(|name| Some((name, environment(name).filter(|value| !value.is_empty())?)))
        };
        let own = if is_https(server) { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
        let Some((variable, text)) = first_set(own).or_else(|| first_set(["all_proxy", "ALL_PROXY"])) else {
            return Ok(None);
        };
        let host = bare(server.host().unwrap_or_default());
        let exceptions = first_set(["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
        if is_loopback(&host) || exceptions.split([',', ' ', '\t']).any(|entry| covers(entry, &host)) {
            return Ok(None);
        }
        Proxy::parse(variable, text.trim(), server).map(Some).ok_or(Error::Proxy(variable))
    }

    fn parse(variable: &'static str, text: &str, server: &Uri) -> Option<Proxy> {
        let Url { uri, login } = Url::parse(text)?;
        let protocol = ProxyProtocol::try_from(uri.scheme_str()?).ok()?;
        let port = uri.port_u16().unwrap_or(if protocol == ProxyProtocol::Https { 443 } else { 1080 });
        let mut address = ureq::Proxy::builder(protocol).host(uri.host()?).port(port);
        if let Some(login) = &login {
            address = address.username(&login.user).password(&login.password);
        }
        let forwards = !is_https(server) && matches!(protocol, ProxyProtocol::Http | ProxyProtocol::Https);
        Some(Proxy { variable, address: address.build().ok()?, login, forwards })
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the proxy in {}", self.variable)
    }
}

/// A host in the spelling in which hosts are compared.
fn bare(host: &str) -> String {
    host.trim_matches(['[', ']', '.']).to_ascii_lowercase()
}

/// A proxy would take it for its own loopback, and be shown a login that was never meant to leave the machine.
fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Whether an entry of `no_proxy` stands for the host. No name is resolved for this.
fn covers(entry: &str, host: &str) -> bool {
    let entry = bare(entry.strip_prefix("*.").unwrap_or(entry));
    match host.parse::<IpAddr>() {
        _ if entry == "*" => true,
        Ok(address) => entry.parse() == Ok(address) || entry.parse::<IpNet>().is_ok_and(|net| net.contains(&address)),
        Err(_) => host.strip_suffix(&entry).is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
    }
}

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

#[cfg(test)]
mod tests {
    use std::{net::TcpListener, process::Command, sync::mpsc, thread};

    use super::*;

    const DIRECT: u16 = 0;
    /// The variables, split by `;`, in which `@1` and `@2` are two proxies; a URL; and the proxy that it goes through.
    type Case = (&'static str, &'static str, u16);

    const AS_CURL: &[Case] = &[
        ("http_proxy=@1;https_proxy=@2", "http://db.test", 1),
        ("http_proxy=@1;HTTPS_PROXY=@2", "http://db.test", 1),
        ("http_proxy=@1;HTTPS_PROXY=@2", "https://db.test", 2),
        ("HTTPS_PROXY=@2", "http://db.test", DIRECT),
        ("http_proxy=@1", "https://db.test", DIRECT),
        ("https_proxy=@1;HTTPS_PROXY=@2", "https://db.test", 1),
        ("http_proxy=@1;HTTP_PROXY=@2", "http://db.test", 1),
        ("https_proxy=;HTTPS_PROXY=@2", "https://db.test", 2),
        ("http_proxy=@1;ALL_PROXY=@2", "http://db.test", 1),
        ("http_proxy=@1;ALL_PROXY=socks5h://@2", "https://db.test", 2),
        ("all_proxy=http://me:a%40b@@1/;ALL_PROXY=@2", "http://db.test", 1),
        ("all_proxy=@1;NO_PROXY=*", "http://db.test", DIRECT),
        ("all_proxy=@1;no_proxy=other.test;NO_PROXY=db.test", "http://db.test", 1),
        ("all_proxy=@1;no_proxy=;NO_PROXY=db.test", "http://db.test", DIRECT),
        ("all_proxy=@1;no_proxy=db.test", "https://eu.db.test:8443", DIRECT),
        ("all_proxy=@1;no_proxy=db.test", "http://mydb.test", 1),
        ("all_proxy=@1;no_proxy=db.test", "http://db.test.other.test", 1),
        ("all_proxy=@1;no_proxy=eu.db.test", "http://db.test", 1),
        ("all_proxy=@1;no_proxy=.db.test", "http://db.test", DIRECT),
        ("all_proxy=@1;no_proxy=.db.test", "http://eu.db.test", DIRECT),
        ("all_proxy=@1;no_proxy=DB.test.", "http://db.TEST", DIRECT),
        ("all_proxy=@1;no_proxy=db.test", "http://db.test.", DIRECT),
        ("all_proxy=@1;no_proxy=a.test, db.test ,b.test", "http://db.test", DIRECT),
        ("all_proxy=@1;no_proxy=,a.test,, ,.", "http://db.test", 1),
        ("all_proxy=@1;no_proxy=db.test:8123", "http://db.test:8123", 1),
        ("all_proxy=@1;no_proxy=192.0.2.7", "http://192.0.2.7", DIRECT),
        ("all_proxy=@1;no_proxy=2.7,192.0.2.", "http://192.0.2.7", 1),
        ("all_proxy=@1;no_proxy=a.test, 192.0.2.0/25", "http://192.0.2.127", DIRECT),
        ("all_proxy=@1;no_proxy=192.0.2.0/25", "http://192.0.2.128", 1),
        ("all_proxy=@1;no_proxy=192.0.2.9/24", "http://192.0.2.7", DIRECT),
        ("all_proxy=@1;no_proxy=192.0.2.0/33", "http://192.0.2.0", 1),
        ("all_proxy=@1;no_proxy=2001:db8::7", "http://[2001:db8::7]", DIRECT),
        ("all_proxy=@1;no_proxy=2001:db8::/64", "http://[2001:db8:1::7]", 1),
    ];

    const BEYOND_CURL: &[Case] = &[
        ("HTTP_PROXY=@1;HTTPS_PROXY=@2", "http://db.test", 1),
        ("all_proxy=@1", "http://localhost", DIRECT),
        ("all_proxy=@1", "https://127.1.2.3", DIRECT),
        ("all_proxy=@1", "http://[::1]", DIRECT),
        ("all_proxy=@1;no_proxy=*.db.test", "http://eu.db.test", DIRECT),
        ("all_proxy=@1;no_proxy=a.test,*", "http://db.test", DIRECT),
        // Only newer releases of curl do this.
        ("all_proxy=@1;no_proxy=2001:db8::/64", "http://[2001:db8::7]", DIRECT),
    ];

    fn variables(text: &str, [first, second]: [u16; 2]) -> Vec<(String, String)> {
        let text = text.replace("@1", &format!("127.0.0.1:{first}")).replace("@2", &format!("127.0.0.1:{second}"));
        text.split(';')
            .map(|pair| pair.split_once('=').unwrap())
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn choose(text: &str, url: &str) -> Result<Option<Proxy>, Error> {
        let all = variables(text, [1, 2]);
        Proxy::choose(&url.parse().unwrap(), |name| Some(all.iter().find(|(each, _)| each == name)?.1.clone()))
    }

    #[test]
    fn the_variables_choose_the_proxy() {
        for &(text, url, expected) in AS_CURL.iter().chain(BEYOND_CURL) {
            assert_eq!(
                choose(text, url).unwrap().map_or(DIRECT, |proxy| proxy.address.port()),
                expected,
                "{text} {url}"
            );
        }
    }

    #[test]
    fn curl_chooses_the_same() {
        if Command::new("curl").arg("--version").output().is_err() {
            assert!(std::env::var_os("CI").is_none(), "this needs curl");
            return eprintln!("SKIPPED: needs curl");
        }
        let (sender, reached) = mpsc::channel();
        let [direct, first, second] = [DIRECT, 1, 2].map(|role| {
            let (listener, sender) = (TcpListener::bind("127.0.0.1:0").unwrap(), sender.clone());
            let port = listener.local_addr().unwrap().port();
            thread::spawn(move || listener.incoming().for_each(|_client| _ = sender.send(role)));
            port
        });
        for &(text, url, expected) in AS_CURL {
            // With `--connect-to`, a direct connection stays on loopback too, whatever the URL.
            let mut curl = Command::new("curl");
            curl.args(["--disable", "--globoff", "--connect-to", &format!("::127.0.0.1:{direct}"), url]);
            curl.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).envs(variables(text, [first, second]));
            curl.output().unwrap();
            assert_eq!(Vec::from_iter(reached.try_iter()), [expected], "{text} {url}");
        }
    }

    #[test]
    fn a_wrong_proxy_is_neither_passed_by_nor_repeated() {
        for text in ["http_proxy=ftp://me:hunter2@proxy.test", "http_proxy=me:hunter/2@proxy.test", "http_proxy= "] {
            let error = choose(text, "http://db.test").err().unwrap().to_string();
            assert!(error.starts_with("http_proxy is not") && !error.contains("hunter"), "{error}");
        }
    }
}
