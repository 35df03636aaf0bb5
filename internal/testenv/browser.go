package testenv

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"
)

// Browser is one tab of a headless Chromium, driven over its DevTools pipe.
type Browser struct {
	t        testing.TB
	commands *os.File
	pipe     *os.File
	replies  *bufio.Reader
	sent     int
	session  string
	// Problems are the uncaught errors and the violations of security policy so far.
	Problems []string
}

// Chromium starts a browser that ends with the test.
func Chromium(t testing.TB) *Browser {
	t.Helper()
	program := Program(t, "chromium", "chromium-browser", "google-chrome")
	// Its helpers may still write there as it ends, which t.TempDir would take for a failure.
	profile, err := os.MkdirTemp("", "kvscope-chromium")
	b := &Browser{t: t}
	b.must(err)
	args := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + profile, "--no-first-run", "--disable-gpu", "--disable-dev-shm-usage",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--no-proxy-server",
		"--log-level=3",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	in, commands, err := os.Pipe()
	b.must(err)
	defer in.Close()
	pipe, out, err := os.Pipe()
	b.must(err)
	b.commands, b.pipe, b.replies = commands, pipe, bufio.NewReader(pipe)

	var said bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{in, out}, &said, time.Second
	b.must(cmd.Start())
	out.Close()
	t.Cleanup(func() {
		commands.Close() // which tells it to end
		stuck := time.AfterFunc(5*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("Chromium said:\n%s", &said)
		}
		stuck.Stop()
		pipe.Close()
		_ = os.RemoveAll(profile)
	})

	var tab struct{ TargetID, SessionID string }
	b.Call("Target.createTarget", map[string]any{"url": "about:blank"}, &tab)
	b.Call("Target.attachToTarget", map[string]any{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.Call("Runtime.enable", nil, nil)
	b.Call("Log.enable", nil, nil)
	return b
}

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal("Chromium: ", err)
	}
}

// Call runs a method of the DevTools protocol. Both params and result may be nil.
func (b *Browser) Call(method string, params map[string]any, result any) {
	b.t.Helper()
	b.sent++
	command, err := json.Marshal(struct {
		ID      int            `json:"id"`
		Session string         `json:"sessionId,omitempty"`
		Method  string         `json:"method"`
		Params  map[string]any `json:"params,omitempty"`
	}{b.sent, b.session, method, params})
	b.must(err)
	_, err = b.commands.Write(append(command, 0))
	b.must(err)
	b.must(b.pipe.SetReadDeadline(time.Now().Add(hangLimit)))
	for {
		text, err := b.replies.ReadBytes(0)
		b.must(err)
		var reply struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ Entry struct{ Source string } }
		}
		b.must(json.Unmarshal(text[:len(text)-1], &reply))
		switch {
		case reply.Method == "Runtime.exceptionThrown", reply.Params.Entry.Source == "security":
			b.Problems = append(b.Problems, string(text))
		case reply.ID != b.sent:
		case reply.Error != nil:
			b.t.Fatalf("Chromium: %s: %s", method, reply.Error)
		case result == nil:
			return
		default:
			b.must(json.Unmarshal(reply.Result, result))
			return
		}
	}
}

// Open goes to an address, and waits for its document.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.Call("Page.navigate", map[string]any{"url": url}, nil)
	b.Await(`location.href !== "about:blank" && document.readyState === "complete"`)
}

// Eval returns the value of a JavaScript expression.
func (b *Browser) Eval(expression string) any {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	b.Call("Runtime.evaluate", map[string]any{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// Await waits until a JavaScript expression is true.
func (b *Browser) Await(expression string) {
	b.t.Helper()
	Eventually(b.t, expression, func() bool { return b.Eval(expression) == true })
}
