//! The environment may name a proxy through which the coordinator is reached.

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use orchestrator_task::Failure;

/// The first of these that has a value names the proxy.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const EXEMPTION_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub struct Proxy {
    pub proxy: Intercept,
    /// Messages mention the variable that named the proxy.
    pub variable: &'static str,
}

impl Proxy {
    pub fn towards(
        target: &Uri,
        port: u16,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Failure> {
        let first = |names: &[&'static str]| {
            names.iter().find_map(|name| {
                Some((*name, environment(name).filter(|value| !value.is_empty())?))
            })
        };
        let Some((variable, url)) = first(&PROXY_VARIABLES) else { return Ok(None) };
        let exemptions = first(&EXEMPTION_VARIABLES).unwrap_or_default().1;
        // The matcher knows hosts, domains and networks, but no ports.
        let hosts: Vec<_> =
            exemptions.split(',').filter_map(|entry| host_for(entry, port)).collect();
        let matcher = Matcher::builder().https(url).no(hosts.join(",")).build_lossy();
        match matcher.intercept(target) {
            Some(proxy) if proxy.uri().scheme_str() != Some("http") => {
                Err(Failure::input(format!(
                    "{variable} names the proxy {}, and only an http:// proxy is supported; put such a \
                 one in HTTPS_PROXY, or list the coordinator in NO_PROXY",
                    proxy.uri()
                )))
            }
            found => Ok(found.map(|proxy| Self { proxy, variable })),
        }
    }
}

/// Returns an entry of `NO_PROXY` without its port, or `None` if it is for another port.
fn host_for(entry: &str, port: u16) -> Option<&str> {
    let entry = entry.trim();
    // The last group of a bare IPv6 address is no port.
    let with_port =
        entry.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    let host = match with_port {
        Some((host, listed)) => (listed.parse() == Ok(port)).then_some(host)?,
        None => entry,
    };
    Some(host.trim_matches(['[', ']']))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the variable whose proxy is taken on the way to port 7420 of `host`.
    fn chosen(host: &str, variables: &[(&str, &str)]) -> Result<Option<&'static str>, Failure> {
        let environment = |name: &str| {
            variables.iter().find(|(other, _)| *other == name).map(|(_, value)| value.to_string())
        };
        let target = format!("https://{host}:7420").parse().unwrap();
        Ok(Proxy::towards(&target, 7420, environment)?.map(|proxy| proxy.variable))
    }

    #[test]
    fn an_exemption_with_a_port_holds_for_that_port_alone() {
        for (host, exemptions, is_exempt) in [
            ("hub.example.org", "hub.example.org:7420", true),
            ("hub.example.org", "localhost, .example.org:7420", true),
            ("hub.example.org", "example.org", true),
            ("hub.example.org", "hub.example.org:443", false),
            ("hub.example.org", "other.example.org:7420", false),
            ("10.1.2.3", "10.1.2.3:7420", true),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("[::1]", "[::1]:7420", true),
            ("[::1]", "[::1]:443", false),
            ("[::1]", "[::1]", true),
            ("[::1]", "::1", true),
            ("[::1]", "*", true),
        ] {
            let variables = [("HTTPS_PROXY", "http://proxy:3128"), ("no_proxy", exemptions)];
            assert_eq!(chosen(host, &variables).unwrap().is_none(), is_exempt, "{exemptions}");
        }
    }

    #[test]
    fn all_proxy_stands_in_for_https_proxy_and_is_named_when_it_cannot() {
        let (http, socks) = ("http://proxy:3128", "socks5://ana:secret@proxy:1080");
        assert_eq!(
            chosen("hub", &[("HTTPS_PROXY", ""), ("all_proxy", http)]),
            Ok(Some("all_proxy"))
        );
        assert_eq!(
            chosen("hub", &[("HTTPS_PROXY", http), ("ALL_PROXY", socks)]),
            Ok(Some("HTTPS_PROXY"))
        );
        assert_eq!(chosen("hub", &[("ALL_PROXY", socks), ("NO_PROXY", "hub")]), Ok(None));
        let message = chosen("hub", &[("ALL_PROXY", socks)]).unwrap_err().message;
        assert!(message.starts_with("ALL_PROXY names") && !message.contains("secret"), "{message}");
    }
}
