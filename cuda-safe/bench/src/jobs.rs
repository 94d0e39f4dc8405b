//! Whole programs against their twins in CuPy and PyTorch. Each side is a process that times itself and checks its result.

use crate::{Figures, Result, Row};
use std::{env, path::PathBuf, process::Command};

pub const ROWS: &[Row] = &[
    ("job.dense.cupy", |_| {
        let cases = ["2 solve 1024", "2 solve 4096", "2 cholesky", "3 svd"];
        science(&["solve", "cholesky", "svd"], &cases.map(|name| (name, name)))
    }),
    ("job.kmeans.cupy", |_| science(&["k-means"], &[("6 k-means", "6 k-means")])),
    ("job.spectral.cupy", |_| science(&["spectral"], &[("4 spectral", "4 spectral")])),
    ("job.montecarlo.cupy", |_| science(&["monte-carlo"], &[("5 monte carlo", "5 monte carlo")])),
    ("job.chain.fuse", |_| science(&["chain"], &[("7 chain", "7 chain, cupy.fuse")])),
];

/// What a program prints. It is passed on to the standard error stream too.
fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| format!("{name}: {error}"))?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    text.lines().for_each(|line| eprintln!("#   {line}"));
    match output.status.success() {
        true => Ok(text),
        false => Err(format!("{name} failed: {}", String::from_utf8_lossy(&output.stderr)).into()),
    }
}

pub fn python(script: &str, arguments: &[&str]) -> Result<String> {
    output(Command::new("python3").args(["-c", script]).args(arguments))
}

/// Cargo and the bundle both put the examples in a folder beside this program.
pub fn example_path(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("examples").join(name))
}

pub fn example(name: &str, arguments: &[&str]) -> Result<String> {
    output(Command::new(example_path(name)?).args(arguments))
}

/// The number that follows `label` on the line that holds `part`.
fn number(text: &str, part: &str, label: &str) -> Result<f64> {
    let after = text.lines().find(|line| line.contains(part)).and_then(|line| line.split_once(label));
    let word = after.and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word.ok_or_else(|| format!("nothing was printed for `{part}`"))?.parse()?)
}

/// The worst of some cases, each with its name on our side and on the twin's.
pub fn science(arguments: &[&str], cases: &[(&'static str, &str)]) -> Result<Figures> {
    let (ours, twin) = (example("science", arguments)?, python(include_str!("../twins/science.py"), arguments)?);
    if twin.contains("WRONG") || twin.contains("FAILED") {
        return Err("the twin's result is wrong".into());
    }
    let measure = |&(own, other): &(&'static str, &str)| {
        Ok((own, Figures::costs([number(&ours, own, own)? * 1e3, number(&twin, other, other)? * 1e3], "us")))
    };
    Ok(Figures::worst(cases.iter().map(measure).collect::<Result<Vec<_>>>()?))
}
