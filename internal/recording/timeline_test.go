package recording

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

func TestSurroundingsReplayAsTheyWereSeenUpToAnyDamage(t *testing.T) {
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
		return fmt.Sprint(s.Sockets.Value, s.Sockets.Down(), s.Host.Value.CUDA, s.Host.Up())
	}

	var want []string
	for _, sockets := range []model.Reading[model.Sockets]{
		{Value: listening}, {Value: listening}, {Value: listening, Failure: model.Failf(model.ReasonDenied, "denied")}, {Value: listening}, {Value: model.Sockets{PID: 7}},
	} {
		at = at.Add(time.Second)
		sockets.Time = at
		server := model.Server{Identity: model.Identity{Name: "p"}, Sockets: sockets, Host: model.Reading[model.Host]{Value: model.Host{CUDA: true}, Time: at}}
		check(w.Moment(server, at))
		want = append(want, describe(server))
	}
	file, err := os.OpenFile(folder+"/p/sockets.jsonl", os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	_, err = file.WriteString(`{"unix_ms":18000`)
	check(err)
	check(file.Close())

	recorded, err := Open(folder)
	check(err)
	var got []string
	for _, servers := range recorded.Play() {
		got = append(got, describe(servers[0]))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	if damage := strings.Join(recorded.Damage, "\n"); !strings.Contains(damage, "sockets.jsonl is left out: from line 6 on") {
		t.Errorf("damage: %q", damage)
	}
}
