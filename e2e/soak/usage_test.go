package soak

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/procnet"
)

// usage counts what kvscope holds, by kind.
type usage map[string]int

func (s *soak) usage(r *round) usage {
	u := usage{"goroutines": r.Goroutines, "descriptors": 0, "links": 0, "maps": 0, "programs": 0}
	must(s.t, procnet.EachFile(fmt.Sprint("/proc/", s.kvscope.Process.Pid), func(_ int, target string) error {
		u["descriptors"]++
		switch strings.TrimPrefix(target, "anon_inode:") {
		case "bpf_link", "bpf-link", "[perf_event]":
			u["links"]++
		case "bpf-map":
			u["maps"]++
		case "bpf-prog":
			u["programs"]++
		}
		return nil
	}))
	page, err := get("/metrics")
	must(s.t, err)
	u["series"] = strings.Count(page, "\nkvscope_")
	return u
}

// leastUsage returns the least of each kind over some rounds, which leaves out readings and scrapes under way.
func (s *soak) leastUsage() usage {
	least := s.usage(s.awaitRound(s.t, "a count of goroutines", func(r *round) bool { return r.Goroutines > 0 }))
	for range 4 {
		for kind, n := range s.usage(s.awaitRounds(s.t, 1)) {
			least[kind] = min(least[kind], n)
		}
	}
	return least
}

// awaitUsage waits until kvscope has been seen to hold no more of each kind than it did before.
func (s *soak) awaitUsage(when string, before usage) {
	s.t.Helper()
	after := s.leastUsage()
	defer func() { s.t.Logf("%s:\nbefore %v\nafter  %v", when, before, after) }()
	s.eventually(s.t, "kvscope to let go of what it took", func() bool {
		for kind, n := range before {
			if after[kind] > n {
				for kind, n := range s.leastUsage() {
					after[kind] = min(after[kind], n)
				}
				return false
			}
		}
		return true
	})
}

var nixlCode = regexp.MustCompile(`(?s) r-xp [^\n]*/libnixl\.so\n.*?\nAnonymous: +(\d+)`)

// probed reports whether a process has probes on NIXL: the kernel writes them into a private copy of its code.
func probed(t *testing.T, pid int) bool {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	must(t, err)
	code := nixlCode.FindSubmatch(maps)
	if code == nil {
		t.Fatalf("process %d has not loaded NIXL", pid)
	}
	return string(code[1]) != "0"
}
