//! Cargo does not see new files in the folders that are built into the binary.

fn main() {
    for folder in ["migrations", "streams", "feeds", "profiles"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
