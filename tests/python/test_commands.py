import os
import signal
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import orchestrator
import pandas as pd
import pytest
import tomli_w
from orchestrator._program import binary


def as_files(workflow):
    workflow["cohort"]["table"].to_csv("people.csv", index=False)
    workflow["modality"]["volumes"]["path"].to_csv("volumes.csv")
    workflow["cohort"]["table"] = "people.csv"
    workflow["modality"]["volumes"]["path"] = "volumes.csv"
    Path("study.toml").write_text(tomli_w.dumps(workflow))
    return "study.toml"


def test_a_dict_gives_the_tables_that_files_give_in_a_shell(workflow, people):
    results = orchestrator.submit(workflow)
    subprocess.run([binary(), "run", as_files(workflow), "--out", "shell"], check=True)
    for name in ["summary.tsv", "predictions.tsv", "choices.tsv"]:
        assert (results.folder / name).read_bytes() == Path("shell", name).read_bytes()
    pd.testing.assert_frame_equal(results.summary, orchestrator.load("shell").summary)
    subjects = results.predictions[["site", "id"]].sort_values("id", ignore_index=True)
    assert subjects.values.tolist() == people[["site", "id"]].values.tolist()
    assert "svm" in repr(results) and "&lt;svg" in results._repr_html_()


def test_frames_and_arrays_come_back_exactly(workflow, people, features):
    array = features.to_numpy(dtype=np.float32)
    workflow["modality"]["array"] = {"kind": "array", "path": array, "subjects": people}
    workflow["model"]["svm"]["learner"]["c"] = np.logspace(-2, 0, 3)
    extracted = orchestrator.extract(workflow)
    assert list(extracted["volumes"].columns) == list(features.columns)
    assert np.array_equal(extracted["volumes"].loc[features.index], features)
    assert np.array_equal(extracted["array"].loc[features.index], array)


def test_a_saved_model_scores_a_frame(workflow, features):
    model = orchestrator.submit(workflow).models["svm"]
    shift = np.array([[2.0, 2, 0, 0, 0, 0], [-1, -1, 0, 0, 0, 0]])
    new = pd.DataFrame(shift + 0.1, ["high", "low"], features.columns)
    scores = orchestrator.predict(model, new)
    assert scores.set_index("id")["predicted"].to_dict() == {"high": 1, "low": 0}


def test_maps_are_images(workflow, people, features):
    affine = np.diag([2.0, 2, 2, 1])
    for subject, row in zip(people["id"], features.to_numpy()):
        nibabel.Nifti1Image(row.reshape(3, 2, 1) + 5, affine).to_filename(f"{subject}.nii")
    mask = nibabel.Nifti1Image(np.ones((3, 2, 1), np.uint8), affine)
    workflow["modality"] = {"volumes": {"kind": "voxels", "path": "{id}.nii", "mask": mask}}
    image = orchestrator.submit(workflow).maps["weights/svm/volumes.pattern"]
    assert np.array_equal(image.affine, affine)
    assert set(np.argsort(image.get_fdata().ravel())[-2:]) == {0, 1}


def test_results_never_mix_with_a_later_run(workflow):
    first = orchestrator.submit(workflow)
    workflow["evaluation"] = {"pooled": {"scheme": "pooled"}}
    orchestrator.submit(workflow)
    assert set(first.summary["evaluation"]) == {"unseen"}
    with pytest.raises(orchestrator.Error, match="a later run has replaced"):
        first.models["svm"]


def test_errors_carry_the_programs_message(workflow):
    workflow["model"]["svm"]["learner"] = {"kind": "svn"}
    with pytest.raises(orchestrator.InputError, match="^workflow: .*did you mean `svm`"):
        orchestrator.check(workflow)
    workflow["model"]["svm"]["learner"] = {"kind": "svm"}
    workflow["cohort"]["label"] = "diagnosis"
    with pytest.raises(orchestrator.InputError, match="<cohort.table>"):
        orchestrator.submit(workflow)
    with pytest.raises(orchestrator.InputError, match="not a results folder"):
        orchestrator.load("absent")


def test_results_name_data_by_their_keys(workflow):
    people = workflow["cohort"]["table"]
    people["age"] = [-999, *range(20, 19 + len(people))]
    workflow["statistics"] = {"confounds": ["age"]}
    results = orchestrator.submit(workflow)
    assert "<cohort.table>:2: `age` holds -999" in " ".join(results.warnings)
    for name in ["report.html", "run.json", "warnings.txt", "screened.tsv"]:
        assert "cohort-table" not in (results.folder / name).read_text()


def test_an_interrupt_ends_the_program(workflow):
    workflow["evaluation"]["unseen"]["permutations"] = 1_000_000
    # Python ignores interrupts if the tests were started in a shell's background.
    script = (
        "import orchestrator, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"orchestrator.submit({as_files(workflow)!r}, threads=1)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as python:
        assert b"%" in python.stderr.readline()
        child = int(Path(f"/proc/{python.pid}/task/{python.pid}/children").read_text())
        # Only Python gets the signal, as in a notebook.
        python.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in python.stderr.read()
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)
    assert not Path("results").exists()


def test_importing_the_package_loads_no_array_library():
    script = "import orchestrator, sys; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
