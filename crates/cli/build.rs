//! Lets the tests that need real data show as ignored where there is none.

fn main() {
    println!("cargo::rerun-if-env-changed=ORCHESTRATOR_TEST_DATA");
    println!("cargo::rustc-check-cfg=cfg(real_data)");
    if std::env::var_os("ORCHESTRATOR_TEST_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=real_data");
    }
}
