//! Cargo does not see new files in the folders that are built into the binary.

fn main() {
    for folder in ["migrations", "streams", "feeds"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
