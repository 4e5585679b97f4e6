//! Embeds the CUDA sources, each with a hash of its content. It needs no toolkit and never looks for a GPU.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=kernels");
    let mut names = Vec::new();
    for entry in fs::read_dir("kernels")? {
        names.extend(entry?.file_name().into_string());
    }
    names.retain(|name| name.ends_with(".cu") || name.ends_with(".cuh"));
    names.sort();

    let mut table = String::from("&[\n");
    for name in names {
        let mut hasher = DefaultHasher::new();
        fs::read_to_string(format!("kernels/{name}"))?.hash(&mut hasher);
        let text = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/", {name:?}))"#);
        writeln!(table, "({name:?}, {text}, {}),", hasher.finish())?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("kernels.rs"), table + "]")?)
}
