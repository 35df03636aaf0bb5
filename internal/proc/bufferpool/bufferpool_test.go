package bufferpool

import (
	"runtime"
	"testing"
)

func TestItOutlastsCollectionsAndHasOneUser(t *testing.T) {
	var slot Slot[int]
	slot.Keep(new(7))
	runtime.GC()
	runtime.GC()
	if first, second := *slot.Take(), *slot.Take(); first != 7 || second != 0 {
		t.Errorf("took %d and %d, want 7 and a new one", first, second)
	}
}
