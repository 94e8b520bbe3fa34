//! This module finds and reads the underlay, atlases and meshes that a workflow names.

use bytes::Bytes;
use futures::future::try_join_all;
use orchestrator_imaging::surface::{Mesh, Meshes};
use orchestrator_imaging::{ImageReader, Pairing, files_of};
use orchestrator_task::kind::output;
use orchestrator_task::{Failure, Outputs, Runner};
use orchestrator_workflow::Workflow;
use orchestrator_workflow::images::is_template;

use super::AtlasFiles;

/// Returns the paths of all files that figures may draw on.
pub fn for_figures(workflow: &Workflow) -> Vec<String> {
    let mut paths: Vec<String> =
        workflow.outputs.assets().into_iter().map(|(_, path)| path).collect();
    for modality in workflow.used_modalities() {
        paths.extend(
            AtlasFiles::of_modality(workflow, &modality).iter().flat_map(AtlasFiles::paths),
        );
        paths.extend(mesh(workflow, &modality).iter().flat_map(|mesh| files_of(mesh)));
    }
    paths
}

/// Returns the mesh of a modality or of its BOLD runs, or else that of `[outputs]`.
pub fn mesh(workflow: &Workflow, modality: &str) -> Option<String> {
    let own = workflow.data.images().find(|(name, _)| *name == modality).and_then(|(_, image)| {
        let of_run = || workflow.data.bolds.get(image.bold()?)?.mesh.as_ref();
        image.map().and_then(|keys| keys.mesh.as_ref()).or_else(of_run)
    });
    own.filter(|path| !is_template(path)).or(workflow.outputs.mesh.as_ref()).cloned()
}

pub(super) fn reader<'a>(
    path: &str,
    contents: &'a [Bytes],
) -> Result<ImageReader<'a>, orchestrator_imaging::Error> {
    ImageReader::of_contents(path, &contents.iter().map(|bytes| &bytes[..]).collect::<Vec<_>>())
}

pub(super) fn in_file(path: &str) -> impl Fn(orchestrator_imaging::Error) -> Failure {
    move |cause| Failure::input(format!("{path}: {cause}"))
}

pub fn read_meshes(path: &str, contents: &[Bytes]) -> Result<Meshes, Failure> {
    let mut meshes = Meshes::default();
    for (nth, (file, bytes)) in files_of(path).iter().zip(contents).enumerate() {
        let named = Pairing::of(path).hemisphere(nth);
        Mesh::parse(bytes).and_then(|mesh| meshes.insert(mesh, named)).map_err(in_file(file))?;
    }
    Ok(meshes)
}

/// Reads the anatomy of `[outputs]`, so that a fault in it shows before the work and not after.
pub async fn check(
    runner: &dyn Runner,
    workflow: &Workflow,
    assets: &Outputs,
) -> Result<(), Failure> {
    let outputs = &workflow.outputs;
    let read = async |paths: Vec<String>| {
        let artifacts =
            paths.iter().map(|path| output(assets, path)).collect::<Result<Vec<_>, _>>()?;
        try_join_all(artifacts.into_iter().map(|artifact| runner.read(artifact))).await
    };
    let at = |key: &str| {
        let place = workflow.locate(&["outputs", key]);
        move |cause: Failure| Failure::input(format!("{place}: {cause}"))
    };
    let mut meshes = None;
    if let Some(path) = &outputs.mesh {
        meshes = Some((path, read_meshes(path, &read(files_of(path)).await?).map_err(at("mesh"))?));
    }
    for (key, path) in [
        ("underlay", &outputs.underlay),
        ("atlas", &outputs.atlas),
        ("annotation", &outputs.annotation),
        ("sulc", &outputs.sulc),
    ] {
        let Some(path) = path else { continue };
        let labels = outputs.labels.as_deref().filter(|_| key == "atlas");
        let contents =
            read(files_of(path).into_iter().chain(labels.map(str::to_owned)).collect()).await?;
        let map = match key {
            "atlas" | "annotation" => {
                AtlasFiles::new(path, labels).open(&contents).map(|(map, _)| map)
            }
            _ => reader(path, &contents).and_then(|own| own.into_map(None)).map_err(in_file(path)),
        };
        let fault = match (key, map.map_err(at(key))?.space.grayordinates(), &meshes) {
            ("underlay", Some(_), _) => {
                Some(format!("{path} lies on a surface; give a volume, such as a T1 template"))
            }
            ("annotation" | "sulc", None, _) => {
                Some(format!("{path} is a volume; give a file that lies on the mesh"))
            }
            ("annotation" | "sulc", Some(vertices), Some((name, meshes))) => {
                vertices.check_meshes(meshes, name).err().map(|cause| format!("{path}: {cause}"))
            }
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(at(key)(Failure::input(fault)));
        }
    }
    Ok(())
}
