//! What a proxy is sent, and whom dawdle trusts. `dawdle-http`'s own tests hold the choice of a proxy to curl's.

use super::{
    SECRET,
    debuginfod::{self, PATH},
    mock::{CLICKHOUSE_OK, Mock, reply},
};

/// `me:` and the secret.
pub const LOGIN: &str = "Basic bWU6aHVudGVyMi1zM2NyZXQ=";
const NO_PROXIES: &str = "env -u http_proxy -u https_proxy -u all_proxy -u ALL_PROXY -u no_proxy -u NO_PROXY";

#[test]
fn each_scheme_goes_through_its_own_proxy() {
    let Some((lab, file)) = debuginfod::lab(&[]) else { return };
    let plain = Mock::start(move |head, _| reply(CLICKHOUSE_OK, if head.starts_with("GET") { &file[..] } else { &[] }));
    let secure = Mock::always(reply("403 Forbidden", ""));
    let variables = format!("{NO_PROXIES} HTTP_PROXY=me:{SECRET}@{} HTTPS_PROXY={}", plain.address, secure.address);

    lab.run(&format!("{variables} dawdle schema --apply --clickhouse-url http://db.invalid:8123"));
    assert!(debuginfod::name(&lab, &format!("{variables} DEBUGINFOD_URLS=debug.invalid")).is_ok());
    let heads = plain.heads();
    let first_lines = Vec::from_iter(heads.iter().map(|head| head.lines().next().unwrap()));
    let (last, statements) = first_lines.split_last().unwrap();
    assert_eq!(
        std::collections::BTreeSet::from_iter(statements),
        [&"POST http://db.invalid:8123/?wait_end_of_query=1 HTTP/1.1"].into()
    );
    assert_eq!(*last, format!("GET http://debug.invalid{PATH} HTTP/1.1"));
    assert!(heads.iter().all(|head| head.contains(&format!("Proxy-Authorization: {LOGIN}\r\n"))), "{heads:?}");
    assert_eq!(secure.heads(), [""; 0]);

    let backend = lab.attempt(&format!("{variables} dawdle fetch --clickhouse-url https://db.invalid")).stderr;
    let names =
        debuginfod::name(&lab, &format!("{variables} DEBUGINFOD_URLS=https://me:{SECRET}@db.invalid")).unwrap_err();
    assert!([&backend, &names].iter().all(|said| said.contains("the proxy in HTTPS_PROXY")), "{backend}{names}");
    let is_bare_tunnel = |head: &String| head.starts_with("CONNECT db.invalid:443 ") && !head.contains("Basic");
    assert!(secure.heads().iter().all(is_bare_tunnel) && plain.heads() == heads, "{:?}", secure.heads());
}

#[test]
fn a_proxys_login_is_never_shown() {
    let Some((lab, _)) = debuginfod::lab(&[]) else { return };
    let echo = Mock::always(reply("407 Proxy Authentication Required", format!("not {SECRET}, nor {LOGIN}")));
    for (proxy, words) in [
        (
            format!("http://me:{SECRET}@{}", echo.address),
            "407 Proxy Authentication Required through the proxy in http_proxy",
        ),
        (
            format!("socks5h://me:{SECRET}@{}", super::cluster::free_addresses::<1>()[0]),
            "through the proxy in http_proxy",
        ),
        (format!("ftp://me:{SECRET}@{}", echo.address), "http_proxy is not a proxy's URL"),
    ] {
        let variables = format!("{NO_PROXIES} http_proxy={proxy}");
        let backend = lab.attempt(&format!("{variables} dawdle fetch --clickhouse-url http://db.invalid")).stderr;
        for said in [backend, debuginfod::name(&lab, &format!("{variables} DEBUGINFOD_URLS=db.invalid")).unwrap_err()] {
            assert!(said.contains(words) && !said.contains(SECRET) && !said.contains(&LOGIN[6..]), "{said}");
        }
    }
}

#[test]
fn the_backends_and_debuginfod_trust_the_systems_authorities() {
    let Some((lab, _)) = debuginfod::lab(&["openssl", "python3"]) else { return };
    super::otlp::make_certificates(&lab);
    lab.run("mkdir authorities && cp ca.pem authorities");
    let (_server, port) = lab.greeted_by("python3 $PROGRAMS/../backends/tls.py 2>complaints");
    let url = format!("https://127.0.0.1:{port}");
    for (variables, complaint) in [
        ("", Some("UnknownIssuer")),
        ("SSL_CERT_FILE=other.pem", Some("UnknownIssuer")),
        ("SSL_CERT_FILE=absent.pem", Some("lead to no certificate")),
        ("SSL_CERT_FILE=ca.pem", None),
        ("SSL_CERT_DIR=authorities", None),
    ] {
        let variables = format!("env -u SSL_CERT_FILE -u SSL_CERT_DIR {variables}");
        let backend = lab.attempt(&format!("{variables} dawdle schema --apply --clickhouse-url {url}"));
        let names = debuginfod::name(&lab, &format!("{variables} DEBUGINFOD_URLS={url}/served")).err();
        for said in [(backend.status != Some(0)).then_some(backend.stderr), names] {
            let is_right =
                complaint.map_or(said.is_none(), |words| said.as_ref().is_some_and(|all| all.contains(words)));
            assert!(is_right, "{variables}: {said:?}");
        }
    }
    let through_tls = format!("{NO_PROXIES} SSL_CERT_FILE=ca.pem http_proxy={url}");
    lab.run(&format!("{through_tls} dawdle schema --apply --clickhouse-url http://db.invalid"));
}
