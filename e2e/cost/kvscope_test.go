package cost

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"
)

// startKvscope adds only the flag that keeps it on loopback.
func startKvscope(b *testing.B, flags ...string) *program {
	return startProgram(b, "kvscope", "127.0.0.1:10942", *binary, flags...)
}

// scraped is the samples of a metrics page, by their name and labels.
type scraped map[string]float64

func (p *program) samples() scraped {
	text, err := p.get("/metrics")
	must(p.b, err)
	samples := scraped{}
	for line := range bytes.Lines(text) {
		if cut := bytes.LastIndexByte(line, ' '); line[0] != '#' {
			samples[string(line[:cut])], err = strconv.ParseFloat(string(bytes.TrimSpace(line[cut:])), 64)
			must(p.b, err)
		}
	}
	return samples
}

// grown counts the series of a name that have the label, and are higher than before.
func (s scraped) grown(before scraped, name, label string) (count int) {
	for series, value := range s {
		if strings.HasPrefix(series, name+"{") && strings.Contains(series, label) && value > before[series] {
			count++
		}
	}
	return count
}

// checkWatched fails unless every collector is at work on every engine: one that is down costs nothing.
func (n *node) checkWatched(kvscope *program, before scraped) {
	now := kvscope.samples()
	check := func(want int, before scraped, name, label string) {
		if got := now.grown(before, name, label); got != want {
			kvscope.b.Fatalf("%d series of %s{%s} show work, and should be %d", got, name, label, want)
		}
	}
	for _, source := range []string{"vllm", "connector", "logs", "sockets", "host"} {
		check(len(n.running), nil, "kvscope_source_up", `source="`+source+`"`)
	}
	check(len(n.running), before, "kvscope_served_prompt_tokens_total", "")
	check(len(n.running), nil, "kvscope_side_channel_listening", "")
	check(n.prefills, nil, "kvscope_reqs_to_send", "")
	check(n.decodes, nil, "kvscope_connector_peers", "")
	if mayTrace() {
		check(len(n.running), nil, "kvscope_source_up", `source="ebpf"`)
		check(n.decodes*n.peersEach, before, "kvscope_nixl_transfers_total", `peer="prefill-`)
	} else {
		kvscope.b.Log("Without root there are no probes, so kvscope costs less than it would.")
	}
}

// query returns a Prometheus's answer by the value of one label.
func (p *program) query(expression, label string) map[string]float64 {
	text, err := p.get("/api/v1/query?query=" + url.QueryEscape(expression))
	must(p.b, err)
	var reply struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.Number
			}
		}
	}
	must(p.b, json.Unmarshal(text, &reply))
	values := map[string]float64{}
	for _, series := range reply.Data.Result {
		values[series.Metric[label]], err = series.Value[1].Float64()
		must(p.b, err)
	}
	return values
}
