//! A relay is a stretch of network that a test can break. It is an HTTP CONNECT proxy too.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The coordinator listens here now. A restart changes it.
pub type Target = Arc<Mutex<Option<SocketAddr>>>;

#[derive(Clone)]
pub struct Relay {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    open: Vec<TcpStream>,
    silent_until: Option<Instant>,
    requests: Vec<String>,
}

impl Relay {
    pub fn to(target: &Target) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (own, target) = (relay.clone(), target.clone());
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let (own, target) = (own.clone(), *target.lock().unwrap());
                std::thread::spawn(move || own.carry(near, target?).ok());
            }
        });
        relay
    }

    /// Closes every connection.
    pub fn sever(&self) {
        for stream in self.state.lock().unwrap().open.drain(..) {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// Passes nothing for a while, and tells neither side.
    pub fn silence(&self, time: Duration) {
        self.state.lock().unwrap().silent_until = Some(Instant::now() + time);
    }

    /// Returns the heads of the CONNECT requests so far.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }

    fn carry(&self, mut near: TcpStream, target: SocketAddr) -> std::io::Result<()> {
        let far = TcpStream::connect(target)?;
        [&near, &far].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let mut incoming = BufReader::new(near.try_clone()?);
        if incoming.fill_buf()?.starts_with(b"C") {
            let mut head = String::new();
            while incoming.read_line(&mut head)? > 2 {}
            self.state.lock().unwrap().requests.push(head);
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        }
        self.state.lock().unwrap().open.push(near.try_clone()?);
        let outgoing = BufReader::new(far.try_clone()?);
        std::thread::scope(|scope| {
            scope.spawn(|| self.pass(incoming, &far));
            self.pass(outgoing, &near);
        });
        Ok(())
    }

    fn pass(&self, mut from: BufReader<TcpStream>, mut to: &TcpStream) {
        while let Ok(bytes @ [_, ..]) = from.fill_buf() {
            let until = self.state.lock().unwrap().silent_until;
            std::thread::sleep(until.map_or(Duration::ZERO, |until| until - Instant::now()));
            let Ok(length) = to.write(bytes) else { break };
            from.consume(length);
        }
        let _ = to.shutdown(Shutdown::Both);
    }
}
