package network

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzValues wants nothing from a container's sysfs to become a label or a number unless it is one.
func FuzzValues(f *testing.F) {
	for _, text := range []string{"4: ACTIVE", "5: LinkUp", "2.5 Gb/sec (1X SDR)", "NaN Gb/sec", "18446744073709551615", "N/A (no PMA)"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if state, _ := parseState(text); state != "" && !slices.Contains(states, state) {
			t.Errorf("the state is %q", state)
		}
		rate, ok := parseRate(text)
		if plausible := rate >= 0 && rate < 1e15; ok && !plausible {
			t.Errorf("the rate is %v", rate)
		}
		if count, ok := parseCount(text); ok && strings.TrimLeft(fmt.Sprint(count), "0") != strings.TrimLeft(text, "0") {
			t.Errorf("the count is %d", count)
		}
	})
}
