use std::{env, fs, path::Path};

fn main() {
    let generated = Path::new(&env::var("OUT_DIR").unwrap()).join("rounds.rs");
    fs::write(generated, "const ROUNDS: u32 = 100;").unwrap();
}
