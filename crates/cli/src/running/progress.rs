//! A run's progress goes to standard error, as a bar on a terminal and as plain lines otherwise.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use orchestrator_cluster::{RunState, RunStatus};

use super::note;

const LINE_INTERVAL: Duration = Duration::from_secs(5);
const BAR_STEPS: u64 = 1000;

pub struct Progress {
    bar: Option<ProgressBar>,
    last_line: Instant,
    /// These obstacles have been reported. They are kept without their changing counts.
    obstacles: Vec<String>,
}

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {wide_msg}").expect("the template is valid");
        let bar = stderr().is_terminal().then(|| ProgressBar::new(BAR_STEPS).with_style(style));
        Self {
            bar: bar.filter(|bar| !bar.is_hidden()),
            last_line: Instant::now(),
            obstacles: Vec::new(),
        }
    }

    pub fn show(&mut self, status: &RunStatus) {
        if status.state() != RunState::Running {
            if let Some(bar) = self.bar.take() {
                bar.finish_and_clear();
            }
            if status.state() == RunState::Done && status.executed + status.cached > 0 {
                self.say(&format!(
                    "{} tasks executed, {} found in the cache",
                    status.executed, status.cached
                ));
            }
            return;
        }
        let cause = |sentence: &str| sentence.split_once(" for ").unwrap_or_default().1.to_owned();
        let is_new = |sentence: &&String| !self.obstacles.contains(&cause(sentence));
        status.waiting.iter().filter(is_new).for_each(|sentence| self.say(sentence));
        self.obstacles = status.waiting.iter().map(|sentence| cause(sentence)).collect();

        if let Some(bar) = &self.bar {
            bar.set_position((status.fraction * BAR_STEPS as f64) as u64);
            bar.set_message(line(status));
        } else if self.last_line.elapsed() >= LINE_INTERVAL {
            self.say(&line(status));
            self.last_line = Instant::now();
        }
    }

    pub fn say(&self, line: &str) {
        match &self.bar {
            Some(bar) => bar.println(line),
            None => note(line),
        }
    }
}

/// Returns a phrase such as `42 %, about 3m left in this stage`.
pub fn headway(status: &RunStatus) -> String {
    let percent = format!("{:.0} %", (status.fraction * 100.0).floor());
    let Some(seconds) = status.seconds_left.filter(|_| status.waiting.is_empty()) else {
        return percent;
    };
    let unit = if seconds > 300.0 { 60.0 } else { 1.0 };
    let left = Duration::from_secs(((seconds / unit).ceil() * unit) as u64);
    format!("{percent}, about {} left in this stage", humantime::format_duration(left))
}

fn line(status: &RunStatus) -> String {
    let kinds = status.stages.chunk_by(|a, b| a.kind == b.kind).filter_map(|stages| {
        let done: u64 = stages.iter().map(|stage| stage.done).sum();
        let total: u64 = stages.iter().map(|stage| stage.total).sum();
        (done < total).then(|| format!("{} {done}/{total}", stages[0].kind))
    });
    std::iter::once(headway(status)).chain(kinds).collect::<Vec<_>>().join("; ")
}
