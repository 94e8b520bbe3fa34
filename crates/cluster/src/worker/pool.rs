//! These threads compute the tasks. No message waits for them, so a busy worker still sends
//! heartbeats.

use std::sync::{Arc, Mutex, mpsc};

use orchestrator_task::Failure;
use tokio::sync::oneshot;

use crate::{lock, spawn_thread};

/// Its threads end when it is dropped and they have nothing left to do.
pub struct Pool(mpsc::Sender<Box<dyn FnOnce() + Send>>);

impl Pool {
    pub fn start(threads: u32) -> Result<Self, Failure> {
        let (sender, receiver) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let receiver = Arc::new(Mutex::new(receiver));
        for _ in 0..threads {
            let receiver = receiver.clone();
            let next = move || lock(&receiver).recv().ok();
            spawn_thread("task", move || std::iter::from_fn(next).for_each(|work| work()))?;
        }
        Ok(Self(sender))
    }

    /// Work starts in the order in which it was given.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, receiver) = oneshot::channel();
        // Should either send fail, the receiver learns it or is gone.
        let _ = self.0.send(Box::new(move || drop(sender.send(work()))));
        receiver
    }
}
