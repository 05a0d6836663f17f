//! Log lines in the JSON form that the CLI shows under `TF_LOG`.

use std::io::Write;

use log::{LevelFilter, Metadata, Record};
use time::OffsetDateTime;
use time::macros::format_description;

/// The CLI does not parse lines over 64 KiB.
const MAX_CHARACTERS: usize = 8000;

struct Logger;

pub fn start() {
    if log::set_logger(&Logger).is_ok() {
        let wanted = ["TF_LOG", "TF_LOG_PROVIDER"].iter().any(|name| std::env::var_os(name).is_some());
        log::set_max_level(if wanted { LevelFilter::Debug } else { LevelFilter::Off });
    }
}

impl log::Log for Logger {
    /// Libraries may log headers and bodies, so only our own lines pass.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("rancherapps")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let format = format_description!("[year]-[month]-[day]T[hour]:[minute]:[second].[subsecond digits:6]Z");
        let message: String = crate::redact::scrub(&record.args().to_string()).chars().take(MAX_CHARACTERS).collect();
        let line = serde_json::json!({
            "@level": record.level().as_str().to_lowercase(),
            "@message": message,
            "@timestamp": OffsetDateTime::now_utc().format(format).unwrap_or_default(),
        });
        // Nobody is left to tell when the CLI has closed the pipe.
        let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
    }

    fn flush(&self) {}
}
