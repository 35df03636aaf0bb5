package cost

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/testenv"
)

const mebibyte = 1 << 20

// start runs a command until the benchmark ends, and then ends its children too.
func start(b *testing.B, cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(b, cmd.Start())
	group := cmd.Process.Pid
	must(b, cmd.Process.Release()) // thousands would hold a descriptor each
	cmd.Process = &os.Process{Pid: group}
	b.Cleanup(func() {
		// As the first process of its namespace, this one inherits the children.
		for err := unix.Kill(-group, unix.SIGKILL); err == nil || err == unix.EINTR; {
			_, err = unix.Wait4(-group, nil, 0, nil)
		}
	})
}

// program is a server whose cost is measured.
type program struct {
	b             *testing.B
	name, address string
	pid           int
}

func startProgram(b *testing.B, name, address, path string, args ...string) *program {
	log, err := os.Create(filepath.Join(b.TempDir(), "log"))
	must(b, err)
	defer log.Close()
	b.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); b.Failed() {
			fmt.Printf("The log of %s:\n%s", name, text)
		}
	})
	cmd := exec.Command(path, append(args, "--web.listen-address="+address)...)
	cmd.Stderr = log
	start(b, cmd)
	p := &program{b: b, name: name, address: address, pid: cmd.Process.Pid}
	testenv.Eventually(b, name+" to answer", func() bool {
		_, err := p.get("/metrics")
		return err == nil
	})
	return p
}

func startPrometheus(b *testing.B, config string) *program {
	folder := b.TempDir()
	must(b, os.WriteFile(folder+"/prometheus.yml", []byte(config), 0o644))
	return startProgram(b, "Prometheus", "127.0.0.1:9090", testenv.Program(b, "prometheus"),
		"--config.file="+folder+"/prometheus.yml", "--storage.tsdb.path="+folder+"/data")
}

// get asks for gzip, as Prometheus does.
func (p *program) get(path string) ([]byte, error) {
	response, err := http.Get("http://" + p.address + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", p.name, response.Status, body)
	}
	return body, err
}

func (p *program) scrape() {
	if _, err := p.get("/metrics"); err != nil {
		p.b.Error(err)
	}
}

// cpu returns the user and system time of all its threads, from its CPU clock: /proc counts in steps of 10 ms.
func (p *program) cpu() time.Duration {
	const schedulerClock = 2
	var spent unix.Timespec
	must(p.b, unix.ClockGettime(int32(^p.pid<<3|schedulerClock), &spent))
	return time.Duration(spent.Nano())
}

// usage is what a program cost over some time. Memory is in MiB; anonymous is the part of the mean that no file backs.
type usage struct {
	cpu                      time.Duration
	mean, highest, anonymous float64
}

func measure(span time.Duration, programs ...*program) []usage {
	const looks = 60
	used := make([]usage, len(programs))
	for i, p := range programs {
		used[i].cpu = -p.cpu()
	}
	ticks := time.Tick(span / looks)
	for range looks {
		<-ticks
		for i, p := range programs {
			process, err := procfs.NewProc(p.pid)
			must(p.b, err)
			status, err := process.NewStatus()
			must(p.b, err)
			used[i].mean += float64(status.VmRSS) / mebibyte / looks
			used[i].anonymous += float64(status.RssAnon) / mebibyte / looks
			used[i].highest = max(used[i].highest, float64(status.VmRSS)/mebibyte)
		}
	}
	for i, p := range programs {
		used[i].cpu += p.cpu()
	}
	return used
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// judge prints a figure beside its target.
func judge(what string, figure, limit float64) {
	fmt.Printf("%s: %.2f, against at most %g: %s\n", what, figure, limit, map[bool]string{true: "met", false: "MISSED"}[figure <= limit])
}
