package proc

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fuzzedFolder returns a process's folder, and a way to fill its tables.
func fuzzedFolder(f *testing.F) (folder string, fill func(t *testing.T, table, text string)) {
	folder = f.TempDir()
	if err := os.Mkdir(filepath.Join(folder, "net"), 0o700); err != nil {
		f.Fatal(err)
	}
	return folder, func(t *testing.T, table, text string) {
		if err := os.WriteFile(filepath.Join(folder, "net", table), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// FuzzListeners prints a socket as the kernel does, and wants it back whatever follows it.
func FuzzListeners(f *testing.F) {
	folder, fill := fuzzedFolder(f)
	f.Add([]byte{127, 0, 0, 1}, uint16(8000), uint32(7), "   1: 0100007F:15E0 00000000:0000 0A 0:0 0:0 0 0 0 9\n")
	f.Add(netip.IPv6Loopback().AsSlice(), uint16(5600), uint32(8), "")
	f.Fuzz(func(t *testing.T, raw []byte, port uint16, inode uint32, rest string) {
		address, ok := netip.AddrFromSlice(raw)
		if !ok || len(rest) > 4000 {
			return
		}
		var words strings.Builder
		for word := range slices.Chunk(raw, 4) {
			fmt.Fprintf(&words, "%08X", binary.NativeEndian.Uint32(word))
		}
		fill(t, "tcp", fmt.Sprintf("  sl  local_address\n   0: %s:%04X %[1]s:0000 0A 00000000:00000000 00:00000000 00000000     0        0 %[3]d 1\n%s", &words, port, inode, rest))
		got, err := Listeners(folder)
		if want := (Listener{Address: netip.AddrPortFrom(address.Unmap(), port), Inode: uint64(inode)}); err != nil || len(got) == 0 || got[0] != want {
			t.Errorf("got %v, %v; want %v first", got, err, want)
		}
		if slices.ContainsFunc(got, func(l Listener) bool { return !l.Address.IsValid() }) {
			t.Errorf("got %v", got)
		}
	})
}

// FuzzAddresses wants each address once, and none that the table does not spell.
func FuzzAddresses(f *testing.F) {
	folder, fill := fuzzedFolder(f)
	f.Add("Main:\n  |-- 10.0.0.0\n     /24 link UNICAST\n  |-- 10.0.0.7\n     /32 host LOCAL\n", true)
	f.Add("00000000000000000000000000000001 01 80 10 80       lo\n", false)
	f.Fuzz(func(t *testing.T, table string, v4 bool) {
		fill(t, map[bool]string{true: "fib_trie", false: "if_inet6"}[v4], table)
		got, _ := Addresses(folder, v4)
		for i, address := range got {
			spelled := strings.Contains(table, "|-- ") || strings.Contains(strings.ToLower(table), fmt.Sprintf("%x", address.AsSlice()))
			if !address.IsValid() || !spelled || slices.Contains(got[:i], address) {
				t.Errorf("got %v", got)
			}
		}
	})
}
