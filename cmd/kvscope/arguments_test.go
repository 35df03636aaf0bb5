package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"
)

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	for line, want := range map[string]string{
		"record --discover=false":                    `discover false, path ""`,
		"record --discover False here":               `discover false, path "here"`,
		"record --no-discover=no here":               `discover true, path "here"`,
		"record --discover here":                     `discover true, path "here"`,
		"record --discover=maybe":                    "--discover is a switch: give true or false",
		"record --interval 5":                        `--interval: "5" is not a duration such as`,
		"record --interval 5s --duration=2min":       `--duration: "2min" is not a duration`,
		"record --collector.rdma.devices *mlx":       "--collector.rdma.devices: error parsing regexp",
		"record here --engine localhost:8000, pid=1": "unexpected pid=1: it is no command and follows no flag; quote a value",
		"record --bogus":                             "unknown long flag '--bogus'",
		"generate --page-share half":                 `--page-share: "half" is not a share`,
	} {
		app := kingpin.New("kvscope", "")
		record := app.Command("record", "")
		recordCommand(record)
		generateCommand(app.Command("generate", ""))
		_, err := parseArguments(app, strings.Fields(line))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("discover %s, path %q", record.GetFlag("discover").Model().Value, record.Model().Args[0].Value)
		}
		contains(t, got, want)
	}
}

func TestShareInPercent(t *testing.T) {
	for _, text := range []string{"0.25", "25%", "25 %"} {
		if s := new(share); s.Set(text) != nil || *s != 0.25 {
			t.Errorf("%s: got %v", text, s)
		}
	}
}

func FuzzSizes(f *testing.F) {
	f.Add("4KiB, 1MB,4096")
	f.Fuzz(func(t *testing.T, text string) {
		var sizes []int64
		err := list{&sizes, parseSize}.Set(text)
		if err == nil && len(sizes) != 1+strings.Count(text, ",") {
			t.Errorf("%q gave %v", text, sizes)
		}
		for _, size := range sizes {
			if again, err := parseSize(fmt.Sprint(size)); size < 1 || again != size || err != nil {
				t.Errorf("%q gave %d, and that %d, %v", text, size, again, err)
			}
		}
	})
}
