//! Stands in for `tonic-build`, parsing with protox so that no protoc is needed.

use std::error::Error;
use std::path::PathBuf;

/// Settings for one code generation run.
pub struct Builder(generator::Builder);

/// Starts from the generator's defaults.
pub fn configure() -> Builder {
    Builder(generator::configure())
}

impl Builder {
    /// Ignored: protoc never runs.
    pub fn protoc_arg(self, _argument: &str) -> Self {
        self
    }

    /// Whether to generate a client beside the server.
    pub fn build_client(self, enable: bool) -> Self {
        Self(self.0.build_client(enable))
    }

    /// Writes Rust for `files` into `OUT_DIR`.
    pub fn compile(self, files: &[&str], includes: &[&str]) -> Result<(), Box<dyn Error>> {
        let descriptors = PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin");
        let mut parser = protox::Compiler::new(includes)?;
        parser.include_imports(true).open_files(files)?;
        std::fs::write(&descriptors, parser.encode_file_descriptor_set())?;
        self.0
            .file_descriptor_set_path(descriptors)
            .skip_protoc_run()
            .compile(files, includes)?;
        Ok(())
    }
}
