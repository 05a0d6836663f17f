//! The provider under the real CLIs, against the sandbox. What happened is judged by Helm's own records.
#![cfg(unix)]

mod catalog_faults;
mod catalogs;
mod chart_metadata;
mod companions;
mod data_sources;
mod docs;
mod drift;
mod examples;
mod failures;
mod features;
mod fixtures;
mod healing;
mod input;
mod interrupts;
mod masking;
mod migration;
mod ownership;
mod packaging;
mod portable;
mod prerequisites;
mod races;
mod records;
mod refresh;
mod registries;
mod renames;
mod rights;
mod routing;
mod scale;
mod scene;
mod secrets;
mod server_settings;
mod tokens;
mod unfinished;
mod unknown_values;
mod upgrades;
