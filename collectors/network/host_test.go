package network

import (
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kvscope/kvscope/internal/model"
)

// writeTree writes files; a content that begins with "->" is a link.
func writeTree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); isLink && err == nil {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func lockLimits(bytes string) string {
	return fmt.Sprintf("Limit  Soft Limit  Hard Limit  Units\nMax locked memory         %-20s %-20[1]s bytes\n", bytes)
}

func readHost(t *testing.T, edit func(files map[string]string)) model.Host {
	t.Helper()
	files := map[string]string{
		"proc/1/ns/net":                             "->net:[1]",
		"proc/7/ns/net":                             "->net:[2]",
		"proc/7/ns/pid":                             "->pid:[3]",
		"proc/7/ns/ipc":                             "->ipc:[4]",
		"proc/7/status":                             "Uid:\t0\t0\t0\t0\nCapEff:\t0000000000000002\n",
		"proc/7/limits":                             lockLimits("65536"),
		"proc/7/net/fib_trie":                       "  |-- 10.0.0.0\n     /24 link UNICAST\n  |-- 10.0.0.7\n     /32 host LOCAL\n",
		"proc/7/net/dev":                            "Inter-| Receive\n face |bytes\n  eth0: 1 2\n",
		"proc/7/root/dev/nvidiactl":                 "",
		"proc/7/root/dev/infiniband/uverbs0":        "",
		"sys/class/infiniband/mlx5_0/ports/1/state": "4: ACTIVE\n",
		"sys/class/infiniband/mlx5_1/ports/1/state": "1: DOWN\n",
		"sys/class/infiniband/rxe0/ports/1/state":   "4: ACTIVE\n",
		"sys/class/infiniband/rxe0/parent":          "eth0\n",
		"sys/class/infiniband_verbs/uverbs0/ibdev":  "mlx5_0\n",
		"sys/class/infiniband_verbs/uverbs1/ibdev":  "mlx5_1\n",
		"sys/class/infiniband_verbs/uverbs2/ibdev":  "rxe0\n",
	}
	edit(files)
	root := writeTree(t, files)
	host, failure := ReadHost(root+"/proc", root+"/sys", 7)
	if failure != nil {
		t.Fatal(failure)
	}
	return host
}

func TestPodWithOneCard(t *testing.T) {
	want := model.Host{
		Network: "net:[2]", Isolated: true, Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.7")}, Devices: []string{"eth0", "mlx5_0"},
		RDMA: []model.RDMACard{{Name: "mlx5_0"}}, Verbs: new(1), CUDA: true, LockLimit: new(uint64(65536)), Neighbourhood: "pid:[3] ipc:[4]",
	}
	if diff := cmp.Diff(want, readHost(t, func(map[string]string) {}), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHalfANeighbourhoodIsUnknown(t *testing.T) {
	for _, link := range []string{"proc/7/ns/pid", "proc/7/ns/ipc"} {
		if got := readHost(t, func(files map[string]string) { delete(files, link) }).Neighbourhood; got != "" {
			t.Errorf("without %s: got %q", link, got)
		}
	}
}

func TestLockLimit(t *testing.T) {
	const ipcLock = "Uid:\t0\t0\t0\t0\nCapEff:\t0000000000004000\n"
	for name, test := range map[string]struct {
		files map[string]string
		binds bool
	}{
		"unlimited":                    {map[string]string{"proc/7/limits": lockLimits("unlimited")}, false},
		"no limits, as it has ended":   {map[string]string{"proc/7/limits": ""}, false},
		"IPC_LOCK":                     {map[string]string{"proc/7/status": ipcLock}, false},
		"IPC_LOCK in a user namespace": {map[string]string{"proc/7/status": ipcLock, "proc/7/uid_map": "0 100000 65536\n"}, true},
	} {
		host := readHost(t, func(files map[string]string) { maps.Copy(files, test.files) })
		if binds := host.LockLimit != nil; binds != test.binds {
			t.Errorf("%s: the limit binds: %v, want %v", name, binds, test.binds)
		}
	}
}

func TestNoDevicesIsZeroAndALinkOutOfTheRootIsUnknown(t *testing.T) {
	absent := func(files map[string]string) { delete(files, "proc/7/root/dev/infiniband/uverbs0") }
	if verbs := readHost(t, absent).Verbs; verbs == nil || *verbs != 0 {
		t.Errorf("without the folder: %v, want 0", verbs)
	}
	linked := readHost(t, func(files map[string]string) {
		absent(files)
		files["outside/uverbs0"], files["proc/7/root/dev/infiniband"] = "", "->../../../../outside"
	})
	if linked.Verbs != nil {
		t.Errorf("the link was followed to %d devices", *linked.Verbs)
	}
}

func TestRealProcess(t *testing.T) {
	host, failure := ReadHost("/proc", t.TempDir(), os.Getpid())
	if failure != nil || host.Network == "" || host.Neighbourhood == "" || !slices.Contains(host.Devices, "lo") || !slices.ContainsFunc(host.Addresses, netip.Addr.IsLoopback) {
		t.Errorf("got %+v, %v; want its namespaces, and a loopback interface", host, failure)
	}
}
