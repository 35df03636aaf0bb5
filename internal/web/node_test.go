package web

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/config"
	"github.com/kvscope/kvscope/internal/detect"
	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/recording/flight"
	"github.com/kvscope/kvscope/internal/simulate"
	"github.com/kvscope/kvscope/internal/simulate/simulatetest"
	"github.com/kvscope/kvscope/internal/testenv"
	"github.com/kvscope/kvscope/internal/watch"
	"github.com/kvscope/kvscope/internal/watch/join"
	"github.com/kvscope/kvscope/internal/web/statuspage"
)

const interval = 5 * time.Second

var busy = simulate.Workload{Rate: 12, MinTokens: 400, MaxTokens: 4000, Generation: time.Second}

// node is a kvscope beside a simulated pool, with its page in a browser. Its time passes only in run.
type node struct {
	fake
	*testenv.Browser
	t    *testing.T
	url  string
	pool *simulate.Pool
	// gone are the engines that are out of sight, and unread those whose scrapes fail.
	gone   map[*simulate.Engine]bool
	unread map[*simulate.Engine]*model.Failure
	read   map[string]model.Reading[model.Page]
	// noMemory hides the prefills' held requests.
	noMemory bool

	judge  *detect.Judge
	page   *statuspage.Page
	flight *flight.Recorder
	latest atomic.Pointer[model.Status]
}

func (n *node) Status() *model.Status { return n.latest.Load() }

// newNode has a prefill and two decodes, which have been healthy for three minutes.
func newNode(t *testing.T) *node {
	n := &node{
		Browser: testenv.Chromium(t), t: t, gone: map[*simulate.Engine]bool{}, unread: map[*simulate.Engine]*model.Failure{}, read: map[string]model.Reading[model.Page]{},
		pool:  simulate.NewPool(1, time.Date(2027, 1, 15, 3, 0, 0, 0, time.UTC), simulate.Deployment{Inspectable: true}, busy),
		judge: detect.New(), page: statuspage.New(statuspage.Options{Node: "gpu-7", Interval: interval}), flight: flight.New("gpu-7"),
	}
	n.pool.AddPrefill()
	n.pool.AddDecode()
	n.pool.AddDecode()
	server := httptest.NewServer(Handler(n, Options{Node: "gpu-7", Page: n.page, Flight: n.flight}, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() {
		server.Close()
		if len(n.Problems) > 0 {
			t.Errorf("the console has: %s", n.Problems)
		}
	})
	n.url = server.URL
	n.run(3 * time.Minute)
	return n
}

var noConfig = &config.Config{}

func (n *node) run(length time.Duration) {
	for range length / interval {
		n.pool.Advance(interval)
		round := watch.Round{Time: n.pool.Now()}
		for _, engine := range slices.Concat(n.pool.Prefills, n.pool.Decodes) {
			if !n.gone[engine] {
				round.Servers = append(round.Servers, watch.Server{Server: n.readEngine(engine)})
			}
		}
		status, events := n.judge.Next(join.Snapshot(round.Time, round.Node, round.Readings(), noConfig))
		if err := n.flight.Record(round, noConfig, status, events); err != nil {
			n.t.Fatal(err)
		}
		n.page.Record(status, events)
		n.latest.Store(status)
	}
}

func (n *node) readEngine(engine *simulate.Engine) (server model.Server) {
	now, role := n.pool.Now(), model.RoleDecode
	if slices.Contains(n.pool.Prefills, engine) {
		role = model.RolePrefill
	}
	if role == model.RolePrefill && !n.noMemory {
		server.State = model.Reading[[]model.RankState]{Time: now, Value: simulatetest.Ranks(n.pool, engine)}
	}
	server.Identity = model.Identity{Name: engine.Name, Pool: "chat", Version: "0.28.0", Address: "10.0.0.7:8000", Settings: simulatetest.Settings(engine, role)}
	server.Metrics = n.read[engine.Name]
	server.Metrics.Update(model.Reading[model.Page]{Time: now, Value: model.Page{simulatetest.Metrics(engine)}, Failure: n.unread[engine]})
	n.read[engine.Name] = server.Metrics
	return server
}

// breakDecode makes all of one decode's transfers fail.
func (n *node) breakDecode(i int) {
	n.pool.SetFaultOn(simulate.TransferFails, 1, "", n.pool.Decodes[i].Name)
}

// mend runs until the findings have cleared.
func (n *node) mend() {
	n.pool.SetFault(simulate.None, 0)
	for n.run(interval); len(n.Status().Findings) > 0; {
		n.run(interval)
	}
}

type screen struct {
	width, height int
	phone         bool
}

var desktop, phone = screen{1280, 800, false}, screen{360, 640, true}

// open loads the page anew. From then on it is refreshed only by refresh, so that no test depends on a timer.
func (n *node) open(s screen) {
	n.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": s.width, "height": s.height, "deviceScaleFactor": 1, "mobile": s.phone}, nil)
	n.Call("Emulation.setTouchEmulationEnabled", map[string]any{"enabled": s.phone}, nil)
	n.Call("Emulation.setFocusEmulationEnabled", map[string]any{"enabled": true}, nil)
	n.Eval(`window.old = true`)
	n.Open(n.url)
	n.Await(`!window.old && document.readyState === "complete"`)
	n.Eval(`
		window.refreshNow = refresh; refresh = () => {};
		window.all = (selector) => [...document.querySelectorAll(selector)];
		window.one = (selector, text = "") => all(selector).find((element) => element.textContent.includes(text));
		window.engine = (name) => all(".engine").find((card) => card.querySelector("h3").textContent.startsWith(name));
		window.box = (element) => element.getBoundingClientRect();`)
}

func (n *node) refresh() { n.Eval(`refreshNow()`) }

func (n *node) holds(format string, args ...any) {
	n.t.Helper()
	expression := fmt.Sprintf(format, args...)
	if n.Eval("Promise.resolve("+expression+").then(Boolean)") != true {
		n.t.Errorf("%s does not hold on:\n%s", expression, n.Eval("document.body.innerText"))
	}
}

// shows wants an element's visible text to match each pattern.
func (n *node) shows(element string, patterns ...string) {
	n.t.Helper()
	for _, pattern := range patterns {
		n.holds("%s.checkVisibility() && /%s/s.test(%s.innerText)", element, pattern, element)
	}
}

// pointAt scrolls to an element, and returns the place at a share of its width.
func (n *node) pointAt(element string, share float64) map[string]any {
	return n.Eval(fmt.Sprintf(`{ const e = %s; e.scrollIntoView({block: "center"}); const b = box(e); ({x: b.left + %v * b.width, y: b.top + b.height / 2}) }`, element, share)).(map[string]any)
}

func (n *node) mouse(at map[string]any, events ...string) {
	for _, event := range events {
		n.Call("Input.dispatchMouseEvent", map[string]any{"type": event, "x": at["x"], "y": at["y"], "button": "left", "clickCount": 1}, nil)
	}
}

func (n *node) click(element string) {
	n.mouse(n.pointAt(element, 0.5), "mousePressed", "mouseReleased")
}

func (n *node) tap(at map[string]any) {
	n.Call("Input.dispatchTouchEvent", map[string]any{"type": "touchStart", "touchPoints": []any{at}}, nil)
	n.Call("Input.dispatchTouchEvent", map[string]any{"type": "touchEnd", "touchPoints": []any{}}, nil)
}

func (n *node) press(key string) {
	codes := map[string]int{"Tab": 9, "Escape": 27, "Home": 36, "ArrowLeft": 37, "ArrowRight": 39}
	for _, event := range []string{"rawKeyDown", "keyUp"} {
		n.Call("Input.dispatchKeyEvent", map[string]any{"type": event, "key": key, "code": key, "windowsVirtualKeyCode": codes[key]}, nil)
	}
}
