//! Compiles the kernels of `linalg` and the thin products for the host, as shared libraries in which the double looks them up.

#[path = "../../kernels/build/header.rs"]
mod header;
#[allow(dead_code, missing_docs)]
#[path = "../../kernels/src/parameters/mod.rs"]
mod parameters;

use std::{env, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=host\ncargo:rerun-if-changed=../../kernels/cuda");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    for (file, items) in parameters::FILES {
        fs::write(out.join(header::name(file)), header::text(file, items))?;
    }
    let mut build = cc::Build::new();
    build.cpp(true).std("c++17").opt_level(1).debug(false).warnings(false).include(&out).include("../../kernels/cuda");
    for family in ["linalg", "products"] {
        let mut compile = build.try_get_compiler()?.to_command();
        compile.args(["-shared", "-fno-strict-aliasing", "-fno-gnu-unique", "-Wl,-Bsymbolic"]);
        if !compile
            .arg(format!("host/{family}.cpp"))
            .arg("-o")
            .arg(out.join(format!("{family}.so")))
            .status()?
            .success()
        {
            return Err(format!("the kernels of {family} do not compile for the host").into());
        }
    }
    Ok(())
}
