package proc

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
)

// The sizes lie around the 27 rows that one read returns.
func TestNoListenerIsLostAtTheEndOfAPage(t *testing.T) {
	var open []netip.AddrPort
	for range 60 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		open = append(open, listener.Addr().(*net.TCPAddr).AddrPort())
		if len(open)%9 > 1 {
			continue
		}
		// Another test's socket that closes meanwhile can make the kernel skip a row.
		missing := slices.Clone(open)
		for try := 0; try < 3 && len(missing) > 0; try++ {
			table, err := Process{"/proc", os.Getpid()}.Listeners()
			if err != nil {
				t.Fatal(err)
			}
			for _, row := range table {
				missing = slices.DeleteFunc(missing, func(a netip.AddrPort) bool { return a == row.Address })
			}
		}
		if len(missing) > 0 {
			t.Fatalf("of %d listeners, %v are missing", len(open), missing)
		}
	}
}
