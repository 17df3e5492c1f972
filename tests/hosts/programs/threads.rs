//! Threads on small stacks, panics and a child process.
use std::{collections::BTreeMap, panic, process::Command, sync::Mutex, thread};

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let words = Mutex::new(BTreeMap::new());
    thread::scope(|scope| {
        for worker in 0..8usize {
            let words = &words;
            let work = move || {
                for i in 0..20_000usize {
                    words.lock().unwrap().insert(format!("{worker}-{i}"), vec![0u8; i % 512]);
                }
                assert!(panic::catch_unwind(|| panic!("{worker}")).is_err());
            };
            thread::Builder::new().stack_size(32 << 10).spawn_scoped(scope, work).unwrap();
        }
    });
    println!("{}", words.lock().unwrap().values().map(Vec::len).sum::<usize>());
    println!("{}", Command::new("sh").args(["-c", "exit 3"]).status().unwrap());
}
