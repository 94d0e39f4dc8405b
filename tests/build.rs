//! Builds the tests' kernels, gathers the manual's code, and notes which fetched parts are there, so that tests
//! without theirs show as ignored.

use cuda_safe_build::{Build, Error};
use std::{env, fs, path::Path};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let has_nvcc = match Build::new("cuda/tests.cu").fatbin("tests") {
        Err(Error::NoToolkit { .. }) => {
            fs::write(Path::new(&env::var("OUT_DIR")?).join("tests.fatbin"), []).map(|()| false)?
        }
        built => built.map(|_| true)?,
    };
    let has = |parts: &[&str]| parts.iter().all(|part| Path::new("../.toolkit").join(part).join(".pins").exists());
    let wheels =
        has(&["libraries", "cuda-12.0", "cuda-12.9", "curand", "curand-12.0", "solvers", "solvers-12.0", "nccl"]);
    let (cpu_blas, driver_stub) = (has(&["cpu-blas"]), has(&["driver-stub"]));
    for (name, is_there) in
        [("nvcc", has_nvcc), ("cpu_blas", cpu_blas), ("wheels", wheels), ("driver_stub", driver_stub)]
    {
        println!("cargo:rustc-check-cfg=cfg({name})");
        if is_there {
            println!("cargo:rustc-cfg={name}");
        }
    }
    println!("cargo:rerun-if-changed=../.toolkit/.fetched");
    gather_manual(env::var("OUT_DIR")?.as_ref())
}

/// Makes a function of each Rust block in `docs/`. A comment on the line before gives its further parameters.
fn gather_manual(out: &Path) -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=../docs");
    let mut code = String::new();
    for page in fs::read_dir("../docs")? {
        let path = page?.path();
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".md")) else { continue };
        let (name, text) = (name.replace('-', "_"), fs::read_to_string(&path)?);
        for (start, fence) in text.match_indices("```rust\n") {
            let (before, block) = (&text[..start], text[start + fence.len()..].split("```").next().unwrap_or_default());
            let given = before.lines().last().and_then(|line| line.strip_prefix("<!-- given:")?.strip_suffix("-->"));
            let (line, given) = (before.lines().count() + 1, given.unwrap_or_default());
            let head = format!("async fn {name}_line_{line}(device: Device, stream: Stream, other: Stream, {given})");
            code += &format!("{head} -> Outcome {{\n{block}Ok(())\n}}\n");
        }
    }
    // What the page on kernels embeds.
    fs::write(out.join("kernels.fatbin"), [])?;
    Ok(fs::write(out.join("manual.rs"), code)?)
}
