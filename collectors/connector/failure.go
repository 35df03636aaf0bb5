package connector

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc/cpython"
)

func (r *Reader) failure(process model.Worker, err error) *model.Failure {
	name := fmt.Sprintf("process %d", process.PID)
	if process.Title != "" {
		name += " (" + process.Title + ")"
	}
	reason := model.AsFailure(err, model.ReasonMalformed).Reason
	switch {
	case errors.Is(err, fs.ErrPermission):
		return model.Failf(model.ReasonDenied, "may not read the memory of %s: %s", name, r.whatToGrant())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		reason = model.ReasonTimeout
	case errors.Is(err, cpython.ErrGone):
		reason = model.ReasonNoProcess
	case errors.Is(err, cpython.ErrUnsupported):
		reason = model.ReasonUnsupported
	case errors.Is(err, cpython.ErrUnstable):
		reason = model.ReasonUnstable
	}
	return model.Failf(reason, "%s: %v", name, err)
}

func (r *Reader) whatToGrant() string {
	scope, _ := os.ReadFile(filepath.Join(r.procPath, "sys/kernel/yama/ptrace_scope"))
	if strings.TrimSpace(string(scope)) == "3" {
		return "kernel.yama.ptrace_scope is 3, which forbids it even to root until a reboot; boot with 2 or less"
	}
	return "run kvscope as root on the host, or grant it CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH; " +
		"under AppArmor or SELinux, its profile must also allow ptrace of the engine"
}
