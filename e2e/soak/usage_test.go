package soak

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvscope/kvscope/internal/proc"
)

// usage counts what kvscope holds, by kind.
type usage map[string]int

func (s *soak) usage(r *round) usage {
	u := usage{"goroutines": r.Goroutines, "descriptors": 0, "links": 0, "maps": 0, "programs": 0}
	must(s.t, proc.Process{Mount: "/proc", PID: s.kvscope.Process.Pid}.EachFile(proc.UsualFiles, func(file proc.File) error {
		u["descriptors"]++
		switch strings.TrimPrefix(file.Target, "anon_inode:") {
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
	for line := range strings.Lines(page) {
		// The pairs never leave, and gain series with their first traffic.
		ofPair := func(p *pair) bool { return strings.Contains(line, `pool="`+p.pool+`"`) }
		if strings.HasPrefix(line, "kvscope_") && !slices.ContainsFunc(s.pairs, ofPair) {
			u["series"]++
		}
	}
	return u
}

// leastUsage returns the least of each kind over some rounds, which leaves out readings and scrapes under way.
func (s *soak) leastUsage() usage {
	least := s.usage(s.awaitRounds(s.t, 5))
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

var nixlCode = regexp.MustCompile(`(?m)^(\w+)-(\w+) r-xp (\w+) [^/\n]*(/.*/libnixl\.so)$`)

// probed reports whether a process has probes on NIXL: its code then differs from the file's.
// That it has a private copy of the code proves nothing, since the kernel may keep that.
func probed(t *testing.T, pid int) bool {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	must(t, err)
	code := nixlCode.FindStringSubmatch(string(maps))
	if code == nil {
		t.Fatalf("process %d has not loaded NIXL", pid)
	}
	var from, to, offset int64
	_, err = fmt.Sscanf(strings.Join(code[1:4], " "), "%x %x %x", &from, &to, &offset)
	must(t, err)
	read := func(path string, at int64) []byte {
		file, err := os.Open(path)
		must(t, err)
		defer file.Close()
		text, err := io.ReadAll(io.NewSectionReader(file, at, to-from))
		must(t, err)
		return text
	}
	return !bytes.HasPrefix(read(fmt.Sprintf("/proc/%d/mem", pid), from), read(code[4], offset))
}
