package main

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kvscope/kvscope/internal/discover/discovertest"
	"github.com/kvscope/kvscope/internal/testenv"
)

// The browser reaches kvscope as an operator's might: through a proxy, under a prefix without its slash, with a password.
func TestPageInChromium(t *testing.T) {
	t.Parallel()
	browser := testenv.Chromium(t)
	const (
		modelName = `<img src=x onerror=window.ran=1><b id=injected>m</b>`
		firstLine = `</li><script>window.ran=1</script><i id=injected>`
		laterLine = `</li></details><svg onload=window.ran=1 id=injected>`
	)
	var running atomic.Int64
	port := discovertest.Bind(t, anyPort).Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for rank := range 3 {
			fmt.Fprintf(w, "vllm:num_requests_running{model_name=%q,engine=\"%d\"} %d\n", modelName, rank, running.Load())
		}
	})).Port
	dir := t.TempDir()
	engineLog := write(t, dir+"/vllm.log", "")
	s := serve(t, discovertest.NewNode(t), "--no-discover --interval 200ms --web.config.file %s --engine 127.0.0.1:%d,name=d,role=decode,pool=p,log=%s",
		write(t, dir+"/web.yml", onePassword), port, engineLog)
	s.logs("Reading a source.*source=logs")

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.address})
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	var signedOut atomic.Bool
	front := httptest.NewServer(http.StripPrefix("/node/7", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if signedOut.Load() {
			fmt.Fprint(w, "<p>Please sign in.")
			return
		}
		proxy.ServeHTTP(w, r)
	})))
	defer front.Close()

	holds := func(expression string) {
		t.Helper()
		if browser.Eval(expression) != true {
			t.Errorf("%s does not hold on:\n%s", expression, browser.Eval("document.body.innerText"))
		}
	}
	shows := func(text string) string { return fmt.Sprintf("document.body.innerText.includes(%q)", text) }
	const inert = `!window.ran && !document.querySelector("#injected")`

	// Markup stays text in the first load.
	s.url = "http://me:secret@" + s.address
	s.exports("kvscope_requests_running{")
	// Only a transport's own line is served whole.
	appendTo(t, engineLog, ucxLine("ERROR", firstLine)+logLine("Worker_DP1", "RuntimeError: NIXL compatibility hash mismatch."))
	s.exports(`kvscope_finding{cause="compat_hash_mismatch"`)
	browser.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": 360, "height": 500, "deviceScaleFactor": 1, "mobile": false}, nil)
	browser.Open(strings.Replace(front.URL, "://", "://me:secret@", 1) + "/node/7")
	holds(shows(modelName) + "&&" + shows(firstLine) + "&&" + inert)
	holds(`document.documentElement.scrollWidth <= innerWidth`)
	holds(`fetch(document.querySelector("nav a").href).then(r => r.text()).then(text => text.includes("kvscope_build_info"))`)

	// A refresh brings a graver finding and a new number, and disturbs nothing.
	browser.Eval(`{
		window.gap = document.querySelector(".gap"); gap.open = true;
		window.fault = document.querySelector(".fault"); fault.open = false;
		const running = [...document.querySelectorAll("dt")].filter(dt => dt.textContent === "Running").map(dt => dt.nextSibling);
		[window.selected, window.free] = running;
		getSelection().selectAllChildren(selected);
		window.row = selected.closest(".engine"); row.scrollIntoView({block: "center"});
		window.topBefore = row.getBoundingClientRect().top;
	}`)
	running.Store(77)
	appendTo(t, engineLog, lateRead("Worker_DP0", "cmpl-late")+ucxLine("WARN", "network device 'mlx5_9:1' is not available "+laterLine))
	browser.Await(`free.textContent === "77" && document.title.includes("Critical")`)
	browser.Await(fmt.Sprintf("document.body.textContent.includes(%q)", laterLine))
	holds(shows("cmpl-late") + "&&" + inert)
	holds(`gap.isConnected && gap.open && fault.isConnected && !fault.open`)
	holds(`getSelection().toString() === "0" &&` + shows("Selected text is not refreshed"))
	holds(`scrollY > 0 && Math.abs(row.getBoundingClientRect().top - topBefore) < 2`)
	browser.Eval(`getSelection().removeAllRanges()`)

	const lost = "kvscope has stopped answering"
	signedOut.Store(true)
	browser.Await(shows(lost) + "&&" + shows("Something else answers"))
	holds(`!document.querySelector("#verdict").checkVisibility() && document.title.includes("No answer")`)
	signedOut.Store(false)
	browser.Await("!" + shows(lost) + `&& selected.textContent === "77"`)
	s.stop()
	browser.Await(shows(lost) + "&&" + shows("HTTP 502"))
	front.Close()
	browser.Await(shows("It cannot be reached"))

	if len(browser.Problems) > 0 {
		t.Errorf("the console has: %s", browser.Problems)
	}
	// The policy is a second defence, should markup ever get through.
	holds(`document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = 1"})), !window.ran`)
}

func TestRequestsAreWithheldOffLoopback(t *testing.T) {
	t.Parallel()
	addresses, err := net.InterfaceAddrs()
	must(t, err)
	at := slices.IndexFunc(addresses, func(a net.Addr) bool { return a.(*net.IPNet).IP.To4().IsGlobalUnicast() })
	if at < 0 {
		t.Skip("this machine has only loopback addresses; internal/web tests the same with made-up peers")
	}
	dir := t.TempDir()
	for flags, sees := range map[string]bool{"": false, "--web.show-requests": true, "--web.config.file " + write(t, dir+"/web.yml", onePassword): true} {
		log := write(t, t.TempDir()+"/vllm.log", "")
		p := start(t, "--no-discover --interval 100ms --web.listen-address %s:0 --engine 127.0.0.1:%d,log=%s %s",
			addresses[at].(*net.IPNet).IP, idleEngines(t, 1), log, flags)
		s := &server{process: p, url: "http://me:secret@" + p.logs(`"Listening on" address=(\S+)\n`)[1], client: &http.Client{Transport: &http.Transport{}}}
		s.logs("Reading a source.*source=logs")
		appendTo(t, log, lateRead("Worker", "cmpl-late"))
		s.logs("change=raised .*cmpl-late")
		for _, path := range []string{"/", "/api/v1/findings"} {
			if reply := s.ask(http.MethodGet, path); strings.Contains(reply, "cmpl-late") != sees || strings.Contains(reply, "[withheld]") == sees {
				t.Errorf("with %q, %s gives:\n%s", flags, path, reply)
			}
		}
		lacks(t, s.ask(http.MethodGet, "/api/v1/engines"), "cmpl-late")
		s.stop()
	}
}
