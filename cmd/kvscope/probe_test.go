package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kvscope/kvscope/internal/canary"
	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/testenv/nixltest"
	"github.com/kvscope/kvscope/nixlprobe"
)

func smallProbe(t *testing.T, library string) string {
	token := write(t, t.TempDir()+"/token", "0123456789abcdef\n")
	return fmt.Sprintf("probe --size 4KiB --descriptors 2 --repeats 1 --library %s --token-file %s", library, token)
}

func TestProbeExitCodesAndJSON(t *testing.T) {
	t.Parallel()
	library := nixltest.NIXL(t)
	probe := smallProbe(t, library.Path)
	for _, test := range []struct {
		fault, flags string
		code         int
		outcome      model.ProbeOutcome
	}{
		{"none", "", 0, model.ProbeOK},
		{"abort_in_post", "", 1, model.ProbeCrashed},
		{"flip_read", "", 1, model.ProbeCorrupt},
		{"hang_at_start", "--timeout 300ms", 1, model.ProbeHung},
		{"stub", "", 2, model.ProbeNoLibrary},
	} {
		library.Write(testenv.State{test.fault: 300})
		var got struct {
			Findings []model.Finding
			Rounds   []model.ProbeResult
		}
		must(t, json.Unmarshal([]byte(start(t, "%s --json %s", probe, test.flags).exits(test.code).stdout.String()), &got))
		if got.Rounds[0].Outcome != test.outcome || len(got.Findings) != test.code%2 || test.code == 1 && got.Findings[0].Cause != model.Cause(test.outcome) {
			t.Errorf("%s: got %+v", test.fault, got)
		}
	}
}

func TestProbeFindsThePythonLibrary(t *testing.T) {
	venv := t.TempDir()
	path := filepath.Join(venv, "lib/python3.12/site-packages/.nixl_cu12.mesonpy.libs/libnixl_capi.so")
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.Symlink(nixltest.NIXL(t).Path, path))
	t.Setenv("VIRTUAL_ENV", venv)
	t.Setenv("PYTHONPATH", "")
	contains(t, start(t, "probe --size 1000,1MiB").exits(0).stdout.String(), path, "Handshake", "read", "1000 B", "write", "1 MiB", "128", "OK")
}

func TestProbeListenerAndSidecar(t *testing.T) {
	t.Parallel()
	library := nixltest.NIXL(t)
	probe := smallProbe(t, library.Path)
	listener := start(t, "%s --listen %s", probe, anyPort)
	address := listener.logs(`"Waiting for peers" address=(\S+)\n`)[1]
	contains(t, start(t, "%s --peer %s", probe, address).exits(0).stdout.String(), "NIXL to "+address, "OK")
	wrong := write(t, t.TempDir()+"/token", "fedcba9876543210")
	contains(t, start(t, "probe --library %s --token-file %s --peer %s", library.Path, wrong, address).exits(2).stdout.String(), "NOT TESTED  refused", "another token")

	p := start(t, "%s --peer %s --every 100ms --web.listen-address %s", probe, address, anyPort)
	sidecar := listening(p)
	outcome := func(name string) { sidecar.exports(`kvscope_probe_outcome{check="nixl",outcome="` + name) }
	outcome("ok")
	library.Write(testenv.State{"abort_in_post": true})
	outcome("crashed")
	p.logs(`"The probe fails".*outcome=crashed.*the fault is wanted`)
	contains(t, sidecar.ask(http.MethodGet, "/api/v1/probe"), `"cause": "crashed"`)
	contains(t, sidecar.ask(http.MethodGet, "/-/ready"), "is ready")
	library.Write(nil)
	outcome("ok")
	p.signal(syscall.SIGTERM).exits(0)
	listener.signal(syscall.SIGTERM).exits(0)
}

func TestProbeGivesTheSideChannelNoMessage(t *testing.T) {
	t.Parallel()
	e := startRouterEngine(t)
	address := fmt.Sprint("127.0.0.1:", e.sidePort)
	const visits = 3
	for range visits {
		contains(t, start(t, "probe --side-channel %s", address).exits(0).stdout.String(), "OK  A ZeroMQ ROUTER answers")
	}
	want := "ready\n" + strings.Repeat("connection\n", visits+1)
	if nixlprobe.Available {
		mistaken := start(t, "%s --peer %s", smallProbe(t, nixltest.Sound(t)), address).exits(2)
		contains(t, mistaken.stdout.String(), "not_a_listener", "ZeroMQ", "--side-channel")
		want += "connection\n"
	}
	// A message would have closed the port before this.
	start(t, "probe --side-channel %s", address).exits(0)
	testenv.Eventually(t, "the ROUTER to tell of every visit", func() bool { return len(e.said.String()) >= len(want) || strings.Contains(e.said.String(), "message") })
	if said := e.said.String(); said != want {
		t.Fatalf("the ROUTER said %q, want %q", said, want)
	}

	// It would have told.
	e.scrapeSideChannel(t)
	closed := discovertest.Bind(t, anyPort).Port
	contains(t, start(t, "probe --side-channel 127.0.0.1:%d", closed).exits(1).stdout.String(), "FAILED  unreachable", "refused")
}

func TestProbeUsage(t *testing.T) {
	t.Setenv(canary.TokenVariable, "")
	if !nixlprobe.Available {
		contains(t, start(t, "probe").exits(2).stderr.String(), "built without cgo")
		return
	}
	dir, peer := t.TempDir(), fmt.Sprint(" --peer 127.0.0.1:", discovertest.Bind(t, anyPort).Trap().Port)
	listen, token := " --listen "+anyPort, " --token-file "+write(t, dir+"/token", "0123456789abcdef")
	for flags, says := range map[string]string{
		"":             "No such file",
		listen + token: "There is no NIXL library",
		listen:         "need the same token",
		peer + " --token-file " + write(t, dir+"/short", "short"): "need the same token",
		listen + peer + token:                   "only under --every",
		listen + token + " --listen.max-size 0": "--listen.max-size",
		"--side-channel 5600":                   "not HOST:PORT",
		"--size 1MiB,":                          "not a size",
		"--size 17GiB":                          "to 16 GiB",
		"--size 2 --descriptors 3":              "fewer bytes",
		"--descriptors 0":                       "from 1 to",
		"--repeats 0":                           "from 1 to",
		"--timeout 0s":                          "above zero",
		"--gpu 1":                               "needs --memory gpu",
		"--every 1ms":                           "at least 100ms",
		"--every 1s --json":                     "single run",
		"--every 1s --web.config.file " + dir + "/none": "--web.config.file",
	} {
		contains(t, start(t, "probe --library %s/absent.so --web.listen-address %s %s", dir, anyPort, flags).exits(2).stderr.String(), says)
	}
}
