package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvscope/kvscope/e2e/soak/clock"
	"github.com/kvscope/kvscope/internal/model"
)

const (
	exporterAddress = "127.0.0.1:10942"
	interval        = 200 * time.Millisecond
)

// kvscope is one life of the binary. The soak sees of it only what an operator does: its pages and its log.
type kvscope struct {
	*exec.Cmd
	latest  atomic.Pointer[round]
	killed  atomic.Bool
	running sync.WaitGroup
}

// startKvscope fails the test if the binary ends by itself, as it does at a data race.
func (s *soak) startKvscope() {
	k := &kvscope{Cmd: exec.Command(os.Getenv(binaryVariable), append([]string{
		"--web.listen-address=" + exporterAddress, "--config.file=" + filepath.Join(s.folder, "kvscope.yml"),
		"--interval=" + interval.String(), "--collector.vllm.timeout=2s",
		"--path.sysfs=" + filepath.Join(s.folder, "sys"), "--path.varlog=" + s.folder, "--path.docker=" + s.folder,
	}, s.pairFlags()...)...)}
	k.Env = []string{clock.FolderVariable + "=" + s.folder, "GORACE=halt_on_error=1"}
	k.latest.Store(&round{})
	log, err := os.Create(filepath.Join(s.folder, "kvscope.log"))
	must(s.t, err)
	said, err := k.StderrPipe()
	must(s.t, err)
	must(s.t, k.Start())

	ended := make(chan struct{})
	k.running.Go(func() {
		defer close(ended)
		defer log.Close()
		for lines := bufio.NewScanner(io.TeeReader(said, log)); lines.Scan(); {
			s.checkLine(lines.Text())
		}
		if err := k.Wait(); !k.killed.Load() {
			s.t.Errorf("kvscope has ended by itself: %v", err)
		}
	})
	k.running.Go(func() {
		for p := newPoller(s.clock); ; {
			select {
			case <-ended:
				return
			case <-time.After(interval / 2):
			}
			if r := p.next(); r != nil {
				k.latest.Store(r)
			}
		}
	})
	s.kvscope = k
}

var raisedLine = regexp.MustCompile(`msg="A finding changed" change=(\w+) engine=(\S+) pool=\S+ kind=(\w+) cause=\w+ severity=(warning|critical)`)

// checkLine fails the test for an error, and for a warning or a page that no fault accounts for.
// It goes by the log, in which no finding can come and go unseen.
func (s *soak) checkLine(line string) {
	if strings.Contains(line, "level=ERROR") || strings.Contains(line, "panic") {
		s.t.Errorf("kvscope logged: %s", line)
	}
	found := raisedLine.FindStringSubmatch(line)
	if found == nil || found[1] == "cleared" {
		return
	}
	s.count("warning or page checked")
	if !s.accountsFor(found[2], model.Kind(found[3])) && !s.t.Failed() {
		s.t.Errorf("a false finding: %s", line)
	}
}

func (k *kvscope) kill() {
	k.killed.Store(true)
	_ = k.Process.Kill() // it may have ended
	k.running.Wait()
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(path string) (string, error) { return fetch("http://" + exporterAddress + path) }

func fetch(url string) (string, error) {
	response, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

func fetchJSON(url string, into any) error {
	text, err := fetch(url)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}
