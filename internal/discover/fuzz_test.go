package discover

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

// FuzzCgroup wants the outermost pod found, whatever cgroups an engine makes inside its own.
func FuzzCgroup(f *testing.F) {
	f.Add("", false)
	f.Add("/kubepods/pod00000000-0000-0000-0000-000000000000/"+strings.Repeat("a", 64)+"/slurm/job_12\n1:cpu:/", true)
	f.Fuzz(func(t *testing.T, inside string, systemd bool) {
		sum := sha256.Sum256([]byte(inside))
		want := podRef{fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), fmt.Sprintf("%x", sum)}
		path := "/kubepods/burstable/pod" + want.uid + "/" + want.containerID
		if systemd {
			path = "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(want.uid, "-", "_") + ".slice/cri-containerd-" + want.containerID + ".scope"
		}
		got := parseCgroup("0::" + path + "/" + inside + "\n")
		if len(got.pods) == 0 || got.pods[0] != want || len(got.job) > 10 || strings.Trim(got.job, "0123456789") != "" {
			t.Errorf("got %+v, want %+v first", got, want)
		}
	})
}
