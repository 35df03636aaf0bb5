package proc

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

// fuzzedProcess returns a process, and a way to fill its tables.
func fuzzedProcess(f *testing.F) (p Process, fill func(t *testing.T, table, text string)) {
	p = Process{f.TempDir(), 7}
	if err := os.MkdirAll(p.Path("net"), 0o700); err != nil {
		f.Fatal(err)
	}
	return p, func(t *testing.T, table, text string) {
		if err := os.WriteFile(p.Path("net/"+table), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// FuzzListeners prints a socket as the kernel does, and wants it back whatever follows it.
func FuzzListeners(f *testing.F) {
	p, fill := fuzzedProcess(f)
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
		got, err := p.Listeners()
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
	p, fill := fuzzedProcess(f)
	f.Add("Main:\n  |-- 10.0.0.0\n     /24 link UNICAST\n  |-- 10.0.0.7\n     /32 host LOCAL\n", true)
	f.Add("00000000000000000000000000000001 01 80 10 80       lo\n", false)
	f.Fuzz(func(t *testing.T, table string, v4 bool) {
		fill(t, map[bool]string{true: "fib_trie", false: "if_inet6"}[v4], table)
		got, _ := p.Addresses(v4)
		for i, address := range got {
			spelled := strings.Contains(table, "|-- ") || strings.Contains(strings.ToLower(table), fmt.Sprintf("%x", address.AsSlice()))
			if !address.IsValid() || !spelled || slices.Contains(got[:i], address) {
				t.Errorf("got %v", got)
			}
		}
	})
}

// FuzzCgroup wants the outermost pod found, whatever cgroups an engine makes inside its own.
func FuzzCgroup(f *testing.F) {
	f.Add("", false)
	f.Add("/kubepods/pod00000000-0000-0000-0000-000000000000/"+strings.Repeat("a", 64)+"/slurm/job_12\n1:cpu:/", true)
	f.Fuzz(func(t *testing.T, inside string, systemd bool) {
		sum := sha256.Sum256([]byte(inside))
		want := Container{fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16]), fmt.Sprintf("%x", sum)}
		path := "/kubepods/burstable/pod" + want.PodUID + "/" + want.ID
		if systemd {
			path = "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(want.PodUID, "-", "_") + ".slice/cri-containerd-" + want.ID + ".scope"
		}
		cgroups := Cgroups("0::" + path + "/" + inside + "\n")
		pods, job := cgroups.Pods(), cgroups.SlurmJob()
		if len(pods) == 0 || pods[0] != want || len(job) > 10 || strings.Trim(job, "0123456789") != "" {
			t.Errorf("got %+v and job %q, want %+v first", pods, job, want)
		}
	})
}

// FuzzField wants a process's name, which it chooses, not to pose as a line of its status.
func FuzzField(f *testing.F) {
	f.Add("NSpid:\t1\nVmLib:")
	f.Fuzz(func(t *testing.T, name string) {
		status := []byte("Name:\t" + strings.ReplaceAll(name, "\n", `\n`) + "\nNSpid:\t7\t2\n")
		if got := Field(status, "NSpid"); got != "7\t2" || Field(status, "VmLib") != "" {
			t.Errorf("got %q", got)
		}
	})
}
