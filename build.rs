fn main() -> Result<(), Box<dyn std::error::Error>> {
    tonic_build::configure().build_client(false).compile(&["proto/plugin.proto", "proto/tfplugin6.proto"], &["proto"])
}
