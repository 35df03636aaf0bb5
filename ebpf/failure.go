package ebpf

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/kvscope/kvscope/internal/model"
)

var errGone = errors.New("the process has ended")

// What to grant, for each thing that can be refused.
const (
	grantInspect = "grant kvscope CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH; under AppArmor or SELinux, its profile must also allow ptrace of the engine"
	grantDeleted = "it was deleted or replaced after loading, so grant kvscope CAP_CHECKPOINT_RESTORE, or restart the engine"
	grantBPF     = "grant kvscope CAP_BPF and CAP_PERFMON (before Linux 6.6, CAP_SYS_ADMIN); its seccomp profile must allow bpf, and the kernel must not be in confidentiality lockdown"
	grantPerf    = "this kernel has no uprobe_multi that sees all threads, so grant kvscope CAP_SYS_ADMIN; its seccomp profile must allow perf_event_open"
)

// failed describes an error, with what to grant if it is a refusal.
func failed(err error, doing, grant string) error {
	if errors.Is(err, fs.ErrPermission) {
		return model.Failf(model.ReasonDenied, "may not %s: %s", doing, grant)
	}
	return fmt.Errorf("cannot %s: %w", doing, err)
}

func failureOf(worker model.Worker, err error) *model.Failure {
	name := fmt.Sprintf("process %d", worker.PID)
	if worker.Title != "" {
		name += " (" + worker.Title + ")"
	}
	return model.Failf(model.AsFailure(err, model.ReasonUnsupported).Reason, "%s: %v", name, err)
}
