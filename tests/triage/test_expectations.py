"""An expectations file excuses the failures that it names, and says when it is out of date."""

import pytest

from crosswarp_jobs import expectations
from crosswarp_jobs.errors import InputError
from harness import User, commit, write
from lab import Lab

JOB = "gpus: [a770, bmg]\npytest: tests\nexpectations: ci\n"
A770 = """
    - {test: "a.py::exact[1]", kind: mismatch, link: "https://bugs.example/1"}
    - {test: "a.py::all", kind: out_of_memory}
    - {test: "a.py::some[*-bf16-*]", kind: mismatch}
    - {test: "a.py::mended", kind: mismatch}
    - {test: "a.py::unsteady", kind: mismatch, flaky: true}
    - {test: "a.py::gone", kind: hang}
"""
AS_EXPECTED = {
    "a.py::exact[1]": "wrong",
    "a.py::all[1]": "oom",
    "a.py::all[2]": "pass",
    "a.py::some[1-bf16-2]": "wrong",
    "a.py::mended": "pass",
    "a.py::unsteady": "pass",
}


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "home")


@pytest.fixture
def job(project):
    return write(project, {"job.yaml": JOB, "ci/a770.yaml": A770}) / "job.yaml"


def test_only_the_named_kind_on_the_named_type_is_excused(lab, job):
    ran = lab.run(job, AS_EXPECTED)

    assert [lane.verdict for lane in ran.result.lanes] == ["passed", "failed"]
    assert ran.lane.stale_entries == [
        "ci/a770.yaml: a.py::mended is expected to fail as mismatch, and passed.",
        "ci/a770.yaml: a.py::gone matches no test.",
    ]
    assert ran.lane.statuses == {"known": 3, "fixed": 1}
    for said in ("Passed over 3 expected failures", "<https://bugs.example/1>", "Unexpected passes (1)", "a.py::gone"):
        assert said in ran.summary
    for other in ({"a.py::exact[1]": "oom"}, {"a.py::some[1-fp16-2]": "wrong"}):
        assert lab.run(job, AS_EXPECTED | other, gpus=["a770"]).verdict == "failed"
    assert lab.run(job, AS_EXPECTED, gpus=["a770"], set=["stale_entries=fail"]).verdict == "failed"
    assert lab.run(job, {"a.py::all[1]": "oom"}, ["-k", "all"]).lane.stale_entries == []


def test_a_git_source_comes_before_the_job_files_folder(lab, project, tmp_path):
    commit(
        project, {"ci/a770.yaml": "- {test: t, kind: mismatch}", "rules.yaml": "rules: [{kind: hang, when: CUDA out}]"}
    )
    text = f"{JOB}source: {{git: {project}}}\ntriage_rules: rules.yaml\nskip_list: skips.txt"
    job = write(tmp_path / "lab", {"job.yaml": text, "ci/a770.yaml": "[]", "skips.txt": "a.py::x"}) / "job.yaml"
    ran = lab.run(job, {"t": "wrong", "u": "oom"}, gpus=["a770"])

    assert (ran.tests["t"].excused, ran.tests["u"].failure.kind) == (True, "hang")
    assert "a.py::x" in lab.ledger.records.lanes("1")[0][1].skip_list[0]


def test_one_command_brings_the_files_up_to_date(lab, project, job, tmp_path):
    outcomes = AS_EXPECTED | {"a.py::exact[1]": "wrong", 'a.py::odd[*: "é" #]': "oom"}
    lab.run(job, outcomes)
    done = User(tmp_path).call("expect", "last", project / "ci", "--link", "https://bugs.example/2").expect(0)
    entries = expectations.parse((project / "ci/a770.yaml").read_text(), "")

    assert "a770.yaml: 1 added, 2 removed, 5 in all." in done.stdout
    assert [entry.link for entry in entries] == ["https://bugs.example/1", None, None, None, "https://bugs.example/2"]
    ran = lab.run(job, outcomes)
    assert (ran.verdict, [lane.stale_entries for lane in ran.result.lanes]) == ("passed", [[], []])


def test_a_recorded_star_excuses_no_other_test(lab, project, tmp_path):
    job = (
        write(project, {"job.yaml": "gpus: [bmg]\npytest: tests\nexpectations: ci", "ci/B580.yaml": "[]"}) / "job.yaml"
    )
    outcomes = {"a.py::load[*f16]": "wrong", "a.py::load[*bf16]": "pass"}
    lab.run(job, outcomes)

    assert "B580.yaml: 1 added" in User(tmp_path).call("expect", "last", project / "ci").expect(0).stdout
    assert lab.run(job, outcomes).verdict == "passed"
    assert lab.run(job, outcomes | {"a.py::load[*bf16]": "wrong"}).verdict == "failed"


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ci/a770.yaml": "- {test: t, kind: mismach}"}, 'ci/a770.yaml, entry 1: unknown kind "mismach". Did you mean'),
        ({"ci/a770.yaml": "- {test: t}"}, "entry 1: kind: field required"),
        ({"ci/a770.yaml": "t: mismatch"}, "must be a list"),
        ({"ci/a770.yaml": "- [\n"}, "is not YAML"),
        ({"job.yaml": "pytest: x\nexpectations: nowhere"}, 'expectations: there is no "nowhere"'),
        ({"job.yaml": "pytest: x\nskip_list: nowhere"}, 'skip_list: there is no "nowhere"'),
        ({"job.yaml": "pytest: x\nskip_list: s", "s": 'a::b[r"("]@regexp'}, 's:1: "(" is not a regular expression'),
        (
            {"job.yaml": "pytest: x\ntriage_rules: r", "r": "rules:\n- {kind: odd, when: x}"},
            "r:2: rules.kind should be",
        ),
    ],
)
def test_a_bad_file_is_refused_before_the_run(lab, project, job, files, message):
    write(project, files)

    with pytest.raises(InputError) as error:
        lab.start(job)
    assert message in str(error.value)
