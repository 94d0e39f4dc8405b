//! Builds a fatbin from each `cuda/NAME.cu`, or an empty file where no nvcc works, and lists them for `lib.rs`.
//! Before that, it writes the headers that come from `src/parameters`.

#[path = "build/header.rs"]
mod header;
#[allow(dead_code, missing_docs)]
#[path = "src/parameters/mod.rs"]
mod parameters;

use cuda_safe_build::{Build, Error};
use std::{env, fmt::Write, fs, iter, path::Path, sync::Mutex, thread};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn stems(extension: &str) -> Result<Vec<String>> {
    let mut stems = Vec::new();
    for entry in fs::read_dir("cuda")? {
        stems.extend(entry?.file_name().to_string_lossy().strip_suffix(extension).map(str::to_owned));
    }
    stems.sort();
    Ok(stems)
}

fn build(out: &Path, family: &str) -> Result<()> {
    let mut build = Build::new(format!("cuda/{family}.cu"));
    match family {
        "product_tensor" | "product_thin" => build.minimum_architecture(80),
        "product_hopper" => build.architectures("90a"),
        // The oldest that has `__grid_constant__`.
        _ => build.minimum_architecture(70),
    };
    match build.include(out).flag("--std=c++17").flag("-Xfatbin=-compress-all").fatbin(family) {
        // cuda-safe then compiles the sources at run time.
        Err(Error::NoToolkit { .. }) => Ok(fs::write(out.join(format!("{family}.fatbin")), [])?),
        built => Ok(built.map(drop)?),
    }
}

/// Writes the generated headers, and returns the names of all headers, each with the variable and path of its folder.
fn headers(out: &Path) -> Result<Vec<(&'static str, &'static str, String)>> {
    let mut all: Vec<_> =
        stems(".cuh")?.iter().map(|stem| ("CARGO_MANIFEST_DIR", "/cuda/", format!("{stem}.cuh"))).collect();
    for (file, items) in parameters::FILES {
        let path = out.join(header::name(file));
        fs::write(&path, header::text(file, items))?;
        // Cargo watches all that nvcc reads, and would run this script again for a file that is newer than its start.
        let script = env::current_exe()?.metadata()?.modified()?;
        fs::File::options().write(true).open(&path)?.set_modified(script)?;
        all.push(("OUT_DIR", "/", header::name(file)));
    }
    Ok(all)
}

fn main() -> Result<()> {
    println!("cargo:rerun-if-changed=cuda");
    let out = env::var("OUT_DIR")?;
    let mut families = stems(".cu")?;
    families.retain(|family| family != "examples" || cfg!(feature = "examples"));
    families.retain(|family| family != "fft" || cfg!(feature = "fft"));
    families.retain(|family| !family.starts_with("linalg") || cfg!(feature = "linalg"));
    families.retain(|family| family != "sparse" || cfg!(feature = "sparse"));

    let mut list = format!("headers!{:?};\n", headers(out.as_ref())?);
    families.iter().try_for_each(|family| writeln!(list, "family!({}, {family:?});", family.to_uppercase()))?;
    fs::write(Path::new(&out).join("list.rs"), list)?;

    let jobs: usize = env::var("NUM_JOBS")?.parse()?;
    let queue = Mutex::new(families.iter());
    let work = || iter::from_fn(|| queue.lock().ok()?.next()).try_for_each(|family| build(out.as_ref(), family));
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.min(families.len())).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a build does not panic"))
    })
}
