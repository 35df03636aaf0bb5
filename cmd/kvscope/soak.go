//go:build soak

package main

import (
	"os"

	"github.com/kvscope/kvscope/e2e/soak/clock"
)

// The soak cannot set the machine's clock, so its binary reads one that it can. Nothing else differs.
func init() {
	settable, err := clock.Open(os.Getenv(clock.FolderVariable))
	if err != nil {
		panic(err)
	}
	now = settable.Now
}
