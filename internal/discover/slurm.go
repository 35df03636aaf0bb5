package discover

import (
	"os"
	"regexp"
	"syscall"
)

var jobVariable = regexp.MustCompile(`^SLURM_JOB_?ID=(\d{1,10})$`)

// jobIn returns the job that an environment names, for a Slurm whose cgroups do not.
func jobIn(environ []string) string {
	for _, variable := range environ {
		if found := jobVariable.FindStringSubmatch(variable); found != nil {
			return found[1]
		}
	}
	return ""
}

// InOwnJob reports whether kvscope runs in a Slurm job as an ordinary user, to whom other users' engines are closed.
func InOwnJob() bool { return os.Geteuid() != 0 && jobIn(os.Environ()) != "" }

func (s *Scanner) isOwn(pid int) bool {
	info, err := os.Stat(s.process(pid).Path(""))
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
