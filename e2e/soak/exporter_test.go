package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/kvscope/kvscope/collectors"
	"github.com/kvscope/kvscope/ebpf"
	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/exporter"
)

const (
	exporterAddress = "127.0.0.1:10942"
	interval        = 200 * time.Millisecond
)

// round is what the exporter says after each of its rounds, so that no finding can come and go unseen.
type round struct {
	Number int
	// Elapsed is on the monotonic clock.
	Elapsed time.Duration
	// Goroutines is zero until they have been counted.
	Goroutines int
	Findings   []model.Finding
	Engines    map[string]sighting
}

// sighting is one engine in a round.
type sighting struct {
	PID int
	// Down has the reason of each source that is not up.
	Down map[string]model.Reason
	// ReadAt is when the oldest of its readings began, as round.Elapsed.
	ReadAt time.Duration
	// Receiving is set once a decode is known to get its KV.
	Receiving bool
}

func (r *round) has(engine string, kind model.Kind) bool {
	return slices.ContainsFunc(r.Findings, func(f model.Finding) bool {
		return f.Engine == engine && f.Kind == kind && f.Severity != model.Info
	})
}

// runExporter is `kvscope serve` on the soak's clock.
func runExporter(folder string) error {
	clock, err := openClock(folder)
	if err != nil {
		return err
	}
	e := &exporter.Exporter{Logger: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	if e.Config, err = config.Open(filepath.Join(folder, "kvscope.yml")); err != nil {
		return err
	}
	e.Watcher, err = watch.New(watch.Options{
		Discover: true, ProcPath: "/proc", SysPath: filepath.Join(folder, "sys"), Node: "node", Config: e.Config.Current,
		Interval: interval, Timeout: 2 * time.Second, Now: clock.now, Logger: e.Logger,
		VarLogPath: folder, Sources: collectors.All(&collectors.Options{DockerPath: folder, Trace: ebpf.Options{SamplePause: 2 * time.Second}}),
	})
	if err != nil {
		return err
	}
	goroutines := restingGoroutines()
	began, rounds, out := clock.now(), 0, json.NewEncoder(os.Stdout)
	e.OnRound = func(status *model.Status, _ []detect.Event) {
		rounds++
		r := round{rounds, status.Time.Sub(began), int(goroutines.Load()), status.Findings, map[string]sighting{}}
		for _, a := range status.Engines {
			r.Engines[a.Engine.Name] = sight(a, began)
		}
		_ = out.Encode(r) // it fails only when the soak has ended
	}
	return e.Run(context.Background(), &toolkit.FlagConfig{WebListenAddresses: &[]string{exporterAddress}, WebConfigFile: new("")})
}

// restingGoroutines keeps the least number of goroutines in the last interval. As a round ends, some are about to.
func restingGoroutines() *atomic.Int64 {
	const samples = 8
	var resting atomic.Int64
	go func() {
		// Until it is ready, kvscope has not started all that it keeps.
		for _, err := get("/-/ready"); err != nil; _, err = get("/-/ready") {
			time.Sleep(interval)
		}
		for {
			var counts [samples]int
			for i := range counts {
				time.Sleep(interval / samples)
				// This stops the world. NumGoroutine does not, and can be off by several.
				counts[i], _ = runtime.GoroutineProfile(make([]runtime.StackRecord, 1))
			}
			resting.Store(int64(slices.Min(counts[:])))
		}
	}()
	return &resting
}

func sight(a model.Assessment, began time.Time) sighting {
	e := a.Engine
	seen := sighting{PID: e.PID, Down: map[string]model.Reason{}, Receiving: a.Intake.Confirmed}
	seen.ReadAt = slices.MinFunc([]time.Time{e.Metrics.Time, e.State.Time, e.Log.Time, e.Trace.Time, e.Sockets.Time}, time.Time.Compare).Sub(began)
	for source, failure := range map[string]*model.Failure{
		model.SourceVLLM: e.Metrics.Down(), model.SourceConnector: e.State.Down(), model.SourceLogs: e.Log.Down(),
		model.SourceTrace: e.Trace.Down(), model.SourceSockets: e.Sockets.Down(),
	} {
		if failure != nil {
			seen.Down[source] = failure.Reason
		}
	}
	return seen
}

// kvscope is one life of the exporter.
type kvscope struct {
	*exec.Cmd
	latest atomic.Pointer[round]
	killed atomic.Bool
	ended  chan struct{}
}

// startKvscope gives each round to check. It fails the test if the exporter ends by itself, as it does at a data race.
func startKvscope(t *testing.T, folder string, check func(*round)) *kvscope {
	k := &kvscope{Cmd: again(exporterVariable, folder, "kvscope"), ended: make(chan struct{})}
	k.latest.Store(&round{})
	log, err := os.Create(filepath.Join(folder, "kvscope.log"))
	must(t, err)
	defer log.Close()
	k.Stderr = log
	out, err := k.StdoutPipe()
	must(t, err)
	must(t, k.Start())
	go func() {
		defer close(k.ended)
		for rounds, r := json.NewDecoder(out), new(round); rounds.Decode(r) == nil; r = new(round) {
			check(r)
			k.latest.Store(r)
		}
		if err := k.Wait(); !k.killed.Load() {
			t.Errorf("kvscope has ended by itself: %v", err)
		}
	}()
	return k
}

func (k *kvscope) kill() {
	k.killed.Store(true)
	_ = k.Process.Kill() // it may have ended
	<-k.ended
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(path string) (string, error) {
	response, err := client.Get("http://" + exporterAddress + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
