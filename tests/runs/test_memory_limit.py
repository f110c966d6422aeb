import pytest

from simlab.runs import cost_estimate


@pytest.mark.parametrize(
    ("process_cgroup", "limits"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7": 1000, "slurm/job_7/step_0": "max", "other": 1}),
        ("3:cpu:/other\n4:memory:/slurm/job_7", {"memory/slurm/job_7": 1000, "memory": 2000}),
        ("4:memory:/docker/unseen", {"memory": 1000}),
        ("0::/", {"": 1000}),
    ],
)
def test_memory_limit_is_read_from_process_cgroup(tmp_path, monkeypatch, process_cgroup, limits):
    (tmp_path / "own").write_text(process_cgroup + "\n")
    for group, limit in limits.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        name = "memory.max" if process_cgroup.startswith("0:") else "memory.limit_in_bytes"
        (tmp_path / group / name).write_text(f"{limit}\n")
    monkeypatch.setattr(cost_estimate, "_PROCESS_CGROUP_FILE", tmp_path / "own")
    monkeypatch.setattr(cost_estimate, "_CGROUP_ROOT", tmp_path)
    assert cost_estimate.get_memory_limit() == 1000
