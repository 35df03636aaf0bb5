package proc

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAddressesAreReadUpToTheirLimit(t *testing.T) {
	p := Process{t.TempDir(), 7}
	for count, want := range map[int]string{5000: "<nil>", maxAddresses: "10000 addresses"} {
		var table []byte
		for i := range count {
			table = fmt.Appendf(table, "   |-- 10.96.%d.%d\n      /32 host LOCAL\n", i/256, i%256)
		}
		if err := errors.Join(os.MkdirAll(p.Path("net"), 0o700), os.WriteFile(p.Path("net/fib_trie"), table, 0o600)); err != nil {
			t.Fatal(err)
		}
		if got, err := p.Addresses(true); len(got) != count || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("of %d addresses: got %d, %v", count, len(got), err)
		}
	}
}
