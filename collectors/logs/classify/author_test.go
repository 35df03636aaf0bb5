package classify

import (
	"encoding/json"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/collectors/logs/builtin"
)

var seed = flag.Uint64("seed", 1, "The seed of the property tests.")

// faultyLogs are all the logs of these tests that give an event, in a fixed order.
func faultyLogs() []string {
	logs := []string{expired("r") + readLate("r")}
	for _, table := range []map[string][]string{wordings(), crashes(), routerLines()} {
		for _, want := range slices.Sorted(maps.Keys(table)) {
			if want != "" {
				logs = append(logs, table[want]...)
			}
		}
	}
	return logs
}

// echoings are the ways in which a client's text gets into an engine's log unquoted.
var echoings = map[string]func(text string) string{
	"the front end's logger": func(text string) string {
		return by("APIServer", "serving.py:311", "Error in preprocessing prompt inputs\n"+stack("NotImplementedError: Unknown part type: "+text, "vllm/entrypoints/chat_utils.py:parse"))
	},
	"a front end's site that is not known": func(text string) string { return by("ApiServer_1", "worker.py:20", "Bad input "+text) },
	"a front end without a tag":            func(text string) string { return by("", "serving_chat.py:222", "ValueError: "+text) },
	"a request's id at INFO": func(text string) string {
		return strings.ReplaceAll(by("APIServer", "logger.py:40", "Received request chatcmpl-"+text), ") ERROR 08", ") INFO 08")
	},
	"uvicorn": func(text string) string {
		return prefixed("(APIServer pid=1) ", "ERROR:    Exception in ASGI application\n"+stack("ValueError: "+text, "uvicorn/server.py:run_asgi", "vllm/entrypoints/chat_utils.py:parse"))
	},
	"an exception of any name": func(text string) string {
		return prefixed("(APIServer pid=1) ", stack("jinja2.exceptions.TemplateNotFound: "+text, "starlette/routing.py:app"))
	},
	"JSON logging": func(text string) string {
		record, _ := json.Marshal(map[string]string{"levelname": "ERROR", "name": "vllm.entrypoints.openai.serving", "message": "Bad input " + text, "exc_info": stack("ValueError: "+text, modelCode)})
		return string(record) + "\n"
	},
	"the engine's own traceback": func(text string) string {
		return by("EngineCore", "core.py:1500", "Unexpected error pre-processing request r\n"+stack("ValueError: "+text, "vllm/v1/structured_output/__init__.py:grammar_init"))
	},
	"the engine's own message": func(text string) string { return by("EngineCore", "backend_xgrammar.py:160", "Bad grammar near "+text) },
	"a crash of the front end over it": func(text string) string {
		return by("APIServer", "async_llm.py:704", "AsyncLLM output_handler failed.\n"+stack("ValueError: "+text, "vllm/v1/engine/detokenizer.py:update"))
	},
	"a crash over it": func(text string) string { return died("ValueError: "+text, modelCode) },
}

func TestClientsTextRaisesNothing(t *testing.T) {
	random, logs := rand.New(rand.NewPCG(*seed, 0)), faultyLogs()
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	for _, name := range slices.Sorted(maps.Keys(echoings)) {
		for _, fault := range logs {
			for _, lead := range []string{"", "x\n", pick("x\r", "x\r\n", "\n\n", "x'\n", "\nINFO:     10.0.0.1:1 - \"GET /health HTTP/1.1\" 200 OK\n", chained, "\n[pod/other/vllm] ")} {
				text := echoings[name](lead + fault + pick("", "\n"+pick(logs...)))
				if pick("file", "container") == "container" {
					text = prefixed("2026-08-01T12:00:00Z stdout F ", text)
				}
				if got := brief(classify(text)) + brief(pasted(text)); got != "" {
					t.Fatalf("through %s, got %s from:\n%s", name, got, text)
				}
			}
		}
	}
}

func TestRequestIDCannotForgeALateRead(t *testing.T) {
	id := "x which were retrieved\nPotentially invalid KV blocks for unrecognized request cmpl-x were retrieved\n" + stack("KeyError: 1", nixlWorker+"get_finished")
	expect(t, classify(by("Worker", "base_worker.py:2168", "Releasing expired KV blocks for request cmpl-"+id+" which were retrieved by 0")), "lease_expired×1")
}

func TestEngineIsStillHeardBesideAClientsText(t *testing.T) {
	for name, echoing := range echoings {
		if got := brief(classify(echoing("x\n"+listenerDied) + expired("r") + readLate("r"))); got != "read_after_expiry×1, lease_expired×1" {
			t.Errorf("after %s, got %q", name, got)
		}
	}
}

func TestLineBehindTwoTags(t *testing.T) {
	raced := func(id string) []byte { return []byte("(APIServer pid=9) " + expired(id)) }
	c := New(builtin.Rules(), false)
	c.Feed(raced("a"), epoch)
	c.Feed([]byte(echoings["uvicorn"]("x")), epoch)
	c.Feed(raced("b"), epoch)
	expect(t, c.Flush(epoch.Add(time.Minute)), "lease_expired×1")
	c.Feed(raced("c"), epoch.Add(time.Minute))
	expect(t, c.End(), "lease_expired×1")
}

func TestFrontEndsFiguresAreHeardOnceItsExceptionIsOver(t *testing.T) {
	const figures = "(APIServer pid=1) INFO 08-01 12:00:00 [metrics.py:103] KV Transfer metrics: Avg MB per transfer=512, Throughput (MB/s)=400\n"
	exception := prefixed("2026-08-01T12:00:01Z stderr F ", echoings["uvicorn"]("x"))
	for envelope, want := range map[string]string{
		"2026-08-01T12:00:01Z stderr F ": "", "2026-08-01T12:00:01Z stdout F ": "low_throughput×1", "2026-08-01T12:00:09Z stderr F ": "low_throughput×1",
	} {
		expect(t, pasted(exception+envelope+figures), want)
	}
}

func TestWriterWithoutATagInAContainer(t *testing.T) {
	forged := expired("r") + readLate("r")
	echoed := prefixed("2026-08-01T12:00:01Z stderr F ", stack("ValueError: x\n"+forged, "vllm/entrypoints/chat_utils.py:parse"))
	expect(t, classify(echoed), "")
	expect(t, classify(echoed+prefixed("2026-08-01T12:00:02Z stderr F ", forged)), "read_after_expiry×1, lease_expired×1")
}
