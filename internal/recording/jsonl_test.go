package recording

import (
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func TestJSONSourcesReplayAsTheyWereSeenUpToAnyDamage(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	folder, at := t.TempDir(), time.UnixMilli(1_800_000_000_000)
	w, err := Create(folder)
	check(err)
	listening := model.Sockets{PID: 7, Listening: []netip.AddrPort{netip.MustParseAddrPort("[::1]:5600")}}
	describe := func(s model.Server) string {
		return fmt.Sprint(s.Sockets.Value, s.Sockets.Down(), s.Sockets.Up() && s.Sockets.Time.Equal(s.Host.Time), s.Host.Value.CUDA, s.Host.Up())
	}

	var want []string
	for _, sockets := range []model.Reading[model.Sockets]{
		{Value: listening}, {Value: listening}, {Value: listening, Failure: model.Failf(model.ReasonDenied, "denied")}, {Value: listening}, {Value: model.Sockets{PID: 7}},
	} {
		at = at.Add(time.Second)
		sockets.Time = at.Add(-time.Duration(len(want)%2) * time.Second)
		server := model.Server{Identity: model.Identity{Name: "p"}, Sockets: sockets, Host: model.Reading[model.Host]{Value: model.Host{CUDA: true}, Time: at}}
		check(w.Readings(server, at))
		want = append(want, describe(server))
	}
	file, err := os.OpenFile(folder+"/p/sockets.jsonl", os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	_, err = file.WriteString(`{"unix_ms":18000`)
	check(err)
	check(file.Close())

	recorded, err := Open(folder, Options{})
	check(err)
	var got []string
	for _, servers := range recorded.Play() {
		got = append(got, describe(servers[0]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if damage := strings.Join(recorded.Damage, "\n"); !strings.Contains(damage, "sockets.jsonl: 1 of its lines cannot be read; the first is line 6: unexpected end") {
		t.Errorf("damage: %q", damage)
	}
}

func TestAJSONFileKeepsAReadingsOwnTimeAndOutlivesADamagedLine(t *testing.T) {
	const start = 1_800_000_000_000
	line := func(second int64, rest string) string {
		return fmt.Sprintf(`{"unix_ms":%d%s}`, start+1000*second, rest) + "\n"
	}
	content := line(0, `,"value":{"pid":1}`) + line(1, `,"age_ms":1000`) + " \r\n{oops\n" + line(2, "") + line(3, `,"value":{"pid":2}`)
	r := &reader{}
	read, err := r.readJSONL(strings.NewReader(content), reflect.TypeFor[model.Sockets]())
	var got []string
	for _, second := range []int64{1, 2, 3, 60} {
		reading := model.Typed[model.Sockets](read.at(time.UnixMilli(start+1000*second), "sockets"))
		got = append(got, fmt.Sprint(reading.Value.PID, reading.Time.Unix()-start/1000, reading.Up()))
	}
	if want := []string{"1 0 true", "1 2 false", "2 3 true", "2 3 false"}; err == nil || r.Incomplete || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, incomplete %t; want %q", got, err, r.Incomplete, want)
	}

	content = "not JSON\n"
	_, err = r.readJSONL(strings.NewReader(content), reflect.TypeFor[model.Sockets]())
	if err == nil || !r.Incomplete {
		t.Error("a file without one good line may pass for good health")
	}
}

func TestAListThatBecomesEmptyReplaysAsEmpty(t *testing.T) {
	folder := t.TempDir()
	writer := create(t, folder)
	for i, traces := range [][]model.Trace{{{PID: 7}}, nil, nil} {
		at := start.Add(time.Duration(i) * time.Second)
		must(t, writer.Readings(model.Server{Identity: model.Identity{Name: "p"}, Trace: model.Reading[[]model.Trace]{Value: traces, Time: at}}, at))
	}
	var got []int
	for _, servers := range open(t, folder).Play() {
		got = append(got, len(servers[0].Trace.Value))
	}
	if want := []int{1, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v traces, want %v", got, want)
	}
}
