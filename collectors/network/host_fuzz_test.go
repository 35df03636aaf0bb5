package network

import (
	"slices"
	"strings"
	"testing"
)

// FuzzStatus wants a process's name, which it chooses, not to pose as a line of its status.
func FuzzStatus(f *testing.F) {
	f.Add("Uid:\t0 0\nCapEff:")
	f.Fuzz(func(t *testing.T, name string) {
		status := "Name:\t" + strings.ReplaceAll(name, "\n", `\n`) + "\nUid:\t1\t2\t3\t4\n"
		if got := wordsAfter(status, "Uid:"); !slices.Equal(got, []string{"1", "2", "3", "4"}) || wordsAfter(status, "CapEff:") != nil {
			t.Errorf("got %q", got)
		}
	})
}
