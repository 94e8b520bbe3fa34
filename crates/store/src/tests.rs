use std::collections::HashSet;
use std::fs::{self, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use orchestrator_task::{Artifact, Digest, Provenance, TaskKey};
use tempfile::TempDir;

use crate::error::if_present;
use crate::{Entry, Error, Objects, Partial, Role, Store, Usage, folder};

fn store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(folder.path(), Role::Embedded).unwrap();
    (folder, store)
}

/// Stores a task whose one output is `size` times the byte `number`.
fn finish(store: &Store, number: u8, size: usize, producer: &str) -> (TaskKey, Artifact) {
    let artifact = store.put(&vec![number; size]).unwrap();
    let key = TaskKey(Digest::of(&[number]));
    let outputs = [("out".to_owned(), artifact)].into();
    let entry = Entry { outputs, provenance: Provenance::public(), producer: producer.to_owned() };
    store.commit(key, &entry).unwrap();
    (key, artifact)
}

#[test]
fn contents_of_every_size_come_back() {
    let (_folder, store) = store();
    for size in [0, 1, 8192, 8193, 200_000] {
        let contents: Vec<u8> = (0..size).map(|index| index as u8).collect();
        let artifact = store.put(&contents).unwrap();
        assert_eq!(store.get(artifact).unwrap().unwrap(), contents);
    }
    assert_eq!(store.usage().unwrap(), Usage { bytes: 216_386, artifacts: 5 });
    assert_eq!(store.losses(), 0);
}

#[test]
fn a_file_damaged_after_it_was_read_is_never_returned() {
    let (_folder, store) = store();
    for damage in [vec![1; 100], vec![2; 200_000]] {
        let (_, artifact) = finish(&store, 1, 200_000, "");
        assert!(store.get(artifact).unwrap().is_some());
        let path = store.objects.path(artifact.digest);
        fs::write(&path, damage).unwrap();
        // Within one tick of the file system's clock, a write need not change the time.
        fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(store.get(artifact).unwrap(), None);
        assert!(!path.exists());
    }
    assert_eq!(store.losses(), 2);
}

#[test]
fn verifying_counts_and_removes_damage() {
    let (_folder, store) = store();
    let (_, damaged) = finish(&store, 1, 20_000, "");
    finish(&store, 2, 20_000, "");
    fs::write(store.objects.path(damaged.digest), vec![9; 20_000]).unwrap();
    assert_eq!(store.verify().unwrap(), 1);
    assert_eq!(store.usage().unwrap().artifacts, 1);
}

#[test]
fn a_store_in_use_names_its_holder() {
    let (folder, _store) = store();
    let message = Store::open(folder.path(), Role::Embedded).err().unwrap().to_string();
    assert!(message.contains(&format!("in use by process {}", std::process::id())), "{message}");
}

#[test]
fn a_file_system_without_locks_gets_its_cause_and_remedy() {
    for code in [rustix::io::Errno::NOLCK, rustix::io::Errno::NOSYS] {
        let cause = io::Error::from(code);
        let words = cause.to_string();
        let message =
            folder::explain(TryLockError::Error(cause), "s".as_ref(), "h".as_ref()).to_string();
        assert!(message.contains(&words) && message.contains("local disk"), "{message}");
    }
}

#[test]
fn another_format_or_role_is_refused() {
    let (folder, _store) = store();
    assert!(matches!(Objects::open(folder.path()), Err(Error::Role { found: Role::Embedded, .. })));
    fs::write(folder.path().join("format"), "orchestrator store 2").unwrap();
    assert!(matches!(Store::open(folder.path(), Role::Embedded), Err(Error::Format { .. })));
}

#[test]
fn eviction_keeps_the_pinned_and_the_newest() {
    let (_folder, store) = store();
    let tasks: Vec<_> = (0..5).map(|number| finish(&store, number, 10_000, "")).collect();
    let orphan = store.put(b"no task made this").unwrap();
    store.evict(30_000, || HashSet::from([tasks[0].1.digest])).unwrap();
    for (task, kept) in tasks.iter().zip([true, false, false, true, true]) {
        assert_eq!(store.lookup(task.0).unwrap().is_some(), kept);
        assert_eq!(store.has(task.1).unwrap(), kept);
    }
    assert!(!store.has(orphan).unwrap());
}

#[test]
fn discarding_forgets_one_producer() {
    let (_folder, store) = store();
    let (honest, _) = finish(&store, 1, 10, "a");
    let (suspect, _) = finish(&store, 2, 10, "b");
    assert_eq!(store.discard("b").unwrap(), 1);
    assert!(store.lookup(honest).unwrap().is_some() && store.lookup(suspect).unwrap().is_none());
}

#[test]
fn a_cut_transfer_leaves_no_entry_and_resumes_for_its_sender_alone() {
    let folder = TempDir::new().unwrap();
    let objects = Arc::new(Objects::open(folder.path()).unwrap());
    let artifact = Artifact::of(b"first, second");
    let resume = |sender| Partial::resume(objects.clone(), artifact, sender).unwrap();
    resume("a").append(b"first, ").unwrap();
    assert_eq!(objects.get(artifact).unwrap(), None);
    assert_eq!(resume("b").offset(), 0);

    let mut partial = resume("a");
    assert_eq!(partial.offset(), 7);
    partial.append(b"second").unwrap();
    partial.finish().unwrap();
    assert_eq!(objects.get(artifact).unwrap().unwrap(), b"first, second"[..]);

    let mut forged = resume("b");
    forged.append(b"first, forged").unwrap();
    assert!(matches!(forged.finish(), Err(Error::Mismatch(_))));
    assert_eq!(resume("b").offset(), 0);
}

#[test]
fn a_second_copy_never_replaces_an_intact_file_but_does_replace_a_damaged_one() {
    let folder = TempDir::new().unwrap();
    let contents = vec![7; 200_000];
    let [first, second] = [(); 2].map(|()| Arc::new(Objects::open(folder.path()).unwrap()));
    let artifact = Artifact::of(&contents);
    let path = first.path(artifact.digest);
    let download = || {
        let mut partial = Partial::resume(second.clone(), artifact, "coordinator").unwrap();
        partial.append(&contents).unwrap();
        partial
    };

    let slower = download();
    first.put(&contents).unwrap();
    let mapped = first.verified(artifact).unwrap().unwrap();
    slower.finish().unwrap();
    assert_eq!(mapped.metadata().unwrap().ino(), path.metadata().unwrap().ino());
    assert_eq!(first.incoming().read_dir().unwrap().count(), 0);

    fs::write(&path, "cut").unwrap();
    download().finish().unwrap();
    assert_eq!(fs::read(&path).unwrap(), contents);
}

#[test]
fn a_stale_handle_is_an_absent_file() {
    let outcome = |code| if_present::<()>(Err(io::Error::from(code)), "object".as_ref());
    assert!(matches!(outcome(rustix::io::Errno::STALE), Ok(None)));
    assert!(matches!(outcome(rustix::io::Errno::IO), Err(Error::Io { .. })));
}

#[test]
fn a_file_in_use_is_the_last_to_be_evicted() {
    let folder = TempDir::new().unwrap();
    let objects = Objects::open(folder.path()).unwrap();
    let [used, _unused] = [1, 2].map(|byte| {
        let artifact = objects.put(&[byte; 1000]).unwrap();
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(byte.into());
        fs::File::open(objects.path(artifact.digest)).unwrap().set_modified(time).unwrap();
        artifact
    });
    objects.get(used).unwrap().unwrap();
    objects.evict(1000).unwrap();
    assert_eq!(objects.list().unwrap(), [used]);
}

/// Each kind of damage strikes every file of the index.
#[test]
fn runs_and_their_results_outlast_any_damage_to_the_index() {
    /// A damage gives the new contents of a file, or `None` to remove it.
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 6] = [
        |_| None,
        |_| Some(Vec::new()),
        |file| Some(file[..file.len() / 20].to_vec()),
        |file| Some(vec![0; file.len()]),
        |file| Some(file.iter().map(|byte| byte ^ 0x55).collect()),
        |file| {
            Some(
                file.iter()
                    .enumerate()
                    .map(|(at, byte)| byte ^ u8::from(at % 997 == 500))
                    .collect(),
            )
        },
    ];
    // The second record is so large that sled would have put it in a file that it never syncs.
    let records = [(1, "small".to_owned()), (2, "large".repeat(100_000))];
    for (damage, spared) in damages.into_iter().flat_map(|damage| [(damage, ""), (damage, "conf")])
    {
        let folder = TempDir::new().unwrap();
        let store = Store::open(folder.path(), Role::Coordinator).unwrap();
        let results: Vec<_> = (0..40)
            .map(|number| finish(&store, number, 6000 + 60 * usize::from(number), "").1)
            .collect();
        for (run, record) in &records {
            let files = results.iter().map(|result| (result.digest.to_string(), *result));
            store.record(*run, record, &files.collect()).unwrap();
        }
        store.flush().unwrap();
        drop(store);

        let index = folder.path().join("index.sled");
        let files =
            [index.join("blobs"), index].into_iter().flat_map(|folder| folder.read_dir().unwrap());
        for path in files.map(|file| file.unwrap().path()) {
            if path.is_file() && path.file_name().unwrap() != spared {
                match damage(fs::read(&path).unwrap()) {
                    Some(damaged) => fs::write(path, damaged).unwrap(),
                    None => fs::remove_file(path).unwrap(),
                }
            }
        }
        let store = Store::open(folder.path(), Role::Coordinator).unwrap();
        let expected = records.iter().map(|(run, record)| (*run, Some(record.clone())));
        assert!(store.journal::<String>().unwrap() == expected.collect());
        assert!(results.iter().all(|result| store.is_intact(*result).unwrap()));
    }
}
