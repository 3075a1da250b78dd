//! The chart's CRDs, and the manual's reference, against the types.

#[test]
fn the_charts_crds_are_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/thorq/templates/crds.yaml");
    let current = std::fs::read_to_string(path).unwrap() == thorq_crds::manifests::chart_crds();
    assert!(current, "run `make crds`");
}

#[test]
fn the_reference_is_current_and_describes_every_field() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/resources.md"))
            .unwrap();
    assert!(page == thorq_crds::reference::page(), "run `make crds`");
    assert_eq!(page.lines().find(|row| row.ends_with("|  |")), None);
}
