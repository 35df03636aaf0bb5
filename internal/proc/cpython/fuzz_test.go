package cpython

import (
	"strings"
	"testing"
)

// FuzzMappings wants regions that can be searched by address, and no device among them.
func FuzzMappings(f *testing.F) {
	f.Add("1000-3000 r-xp 00000000 08:01 7 /usr/bin/python3\n2000-4000 rw-p 00000000 00:00 0 [heap]\n5000-6000 rw-p 00000000 00:05 9 /dev/nvidia0\n")
	f.Fuzz(func(t *testing.T, text string) {
		mappings, _ := parseMappings(strings.NewReader(text))
		var end uint64
		for _, m := range mappings {
			if m.Start < end || m.End <= m.Start || strings.HasPrefix(m.Path, "/dev/nvidia") {
				t.Fatalf("got %+v", mappings)
			}
			end = m.End
		}
	})
}
