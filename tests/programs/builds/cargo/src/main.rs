//! Both crates make their system calls inline, through rustix.
use fs4::fs_std::FileExt;
use std::{env, fs, io::Write, path::Path};

include!(concat!(env!("OUT_DIR"), "/rounds.rs"));

/// Adds one to the number in a file, by replacing the file under a lock.
fn count(directory: &Path) {
    let lock = fs::File::create(directory.join("lock")).unwrap();
    FileExt::lock_exclusive(&lock).unwrap();
    let path = directory.join("count");
    let before: u32 = fs::read_to_string(&path).map_or(0, |text| text.parse().unwrap());
    let mut draft = tempfile::NamedTempFile::new_in(directory).unwrap();
    write!(draft, "{}", before + 1).unwrap();
    draft.persist(path).unwrap();
}

fn main() {
    let directory = env::current_dir().unwrap();
    (0..ROUNDS).for_each(|_| count(&directory));
}

#[test]
fn threads_take_turns() {
    let directory = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..ROUNDS).for_each(|_| count(directory.path())));
        }
    });
    assert_eq!(fs::read_to_string(directory.path().join("count")).unwrap(), "400");
}

#[test]
fn a_lock_excludes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    FileExt::lock_exclusive(file.as_file()).unwrap();
    assert!(!FileExt::try_lock_exclusive(&file.reopen().unwrap()).unwrap());
}
