package discover

import (
	"os"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The environment says 7, which counts only where the cgroups name no job.
var jobsByCgroups = map[string]string{
	"4:memory:/slurm/uid_1000/job_42/step_0/task_0\n":                    "42",
	"4:freezer:/slurm_gpu1/uid_1000/job_42/step_batch\n":                 "42",
	"0::/system.slice/slurmstepd.scope/job_42/step_0/user/task_0\n":      "42",
	"0::/system.slice/gpu1_slurmstepd.scope/job_42/step_0/user/task_0\n": "42",
	"0::/user.slice/job_42\n":                                            "7",
}

func TestJobID(t *testing.T) {
	for cgroups, want := range jobsByCgroups {
		r := newRig(t)
		r.Env = []string{"SLURM_JOB_ID=7"}
		r.Start("vllm serve qwen").Contain(cgroups, t.TempDir())
		equal(t, cgroups, r.expect("node:8000 starting")[0].Job, want)
	}
}

func TestJobThatEndsJustLeaves(t *testing.T) {
	r := newRig(t)
	r.Env = []string{"SLURM_JOB_ID=7"}
	socket := discovertest.Bind(t, anyPort).Serve(says("up"))
	launcher := r.Start("vllm serve qwen --port %d", socket.Port).Hold(socket)
	launcher.Spawn("VLLM::EngineCore")
	r.expect("node:%d up", socket.Port)

	launcher.Release()
	r.expect("")
	launcher.Exit() // its core lives on until Slurm kills it
	r.expect("")
}

func TestOnlyOwnUser(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "starting another user's process needs root")
	}
	r := newRig(t)
	r.scanner.OnlyOwnUser = true
	r.Start("vllm serve qwen --port 1")
	r.Attr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody}}
	r.Start("vllm serve qwen --port 2")
	r.expect("node:1 starting")
}
