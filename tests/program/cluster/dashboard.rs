//! These tests call the dashboard's server. `tests/browser/check_dashboard.py` uses its page in a
//! browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use super::cohort;
use super::consortium::{Consortium, eventually};

#[test]
fn nothing_is_shown_or_answered_without_the_token() {
    let consortium = Consortium::start("");
    let _site = consortium.hire("a", "--review all");
    consortium.sandbox.write("workflow.toml", cohort::workflow(1, 0));
    let run = consortium.detach();
    eventually(|| {
        consortium.status(run)["waiting"].to_string().contains("request 1").then_some(())
    });

    let mut command = consortium.command("dashboard --store a.store");
    let mut dashboard = consortium.spawn("dashboard", command.stdout(Stdio::piped()));
    let url = BufReader::new(dashboard.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let ["http:", "", address, token, ""] = url.split('/').collect::<Vec<_>>()[..] else {
        panic!("{url}")
    };
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32, "{url}");
    let ask = |line: &str| {
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(format!("{line} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    };

    for (line, status) in [
        ("GET /".to_owned(), "403"),
        (format!("GET /{}/", &token[1..]), "403"),
        ("POST /approve/1".to_owned(), "403"),
        (format!("GET /{token}/approve/1"), "404"),
        (format!("GET /{token}"), "307"),
        (format!("POST /{token}/approve/2"), "409"),
    ] {
        let response = ask(&line);
        assert!(
            response[9..].starts_with(status) && !response.contains("three sites"),
            "{response}"
        );
    }
    let page = ask(&format!("GET /{token}/"));
    assert!(page.contains("default-src 'none'") && page.contains("three sites"), "{page}");
    assert!(ask(&format!("POST /{token}/decline/1")).starts_with("HTTP/1.1 200"));
    assert!(ask(&format!("POST /{token}/approve/1")).contains("does not wait for an answer"));
    consortium.fails(&format!("results {run} --identity ana.identity"), 2, "declined");

    consortium.fails("dashboard --store a", 2, "not the store of a site's worker");
    let port = address.rsplit(':').next().unwrap();
    consortium.fails(&format!("dashboard --store a.store --port {port}"), 1, "cannot listen");
}
