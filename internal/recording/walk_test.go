package recording

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func content(t *testing.T, file string) string {
	t.Helper()
	bytes, err := os.ReadFile(file)
	must(t, err)
	return string(bytes)
}

// enginesOf names the engines that each incident ends with.
func enginesOf(all *Collection) (incidents []string) {
	for _, incident := range all.Incidents() {
		var names []string
		for snapshot := range incident.Snapshots() {
			names = nil
			for _, engine := range snapshot.Engines {
				names = append(names, engine.Name)
			}
		}
		incidents = append(incidents, strings.Join(names, " "))
	}
	return incidents
}

func TestRecordingsAreFoundAtAnyDepth(t *testing.T) {
	of := func(engine string) files { return files{pageFile(engine, 0): page(1), pageFile(engine, 5): page(2)} }
	packed := func(f files) string { return content(t, f.archive(t)) }
	looped := of("take/d").folder(t)
	must(t, os.Symlink(looped, looped+"/take/back"))
	pair := files{pageFile("d", 0): page(1), pageFile("p", 0): page(1)}.folder(t)

	for name, test := range map[string]struct {
		locations []string
		want      []string
	}{
		"far down":                {[]string{of(strings.Repeat("folder/", 40) + "d").folder(t)}, []string{"d"}},
		"archives in a folder":    {[]string{files{"x/a.tar.gz": packed(of("d")), "y/z/b.tgz": packed(of("p")), "x/._a.tar.gz": "twin"}.folder(t)}, []string{"d p"}},
		"archives in an archive":  {[]string{files{"a.tar.gz": packed(of("d")), "b.tar.gz": packed(of("p"))}.archive(t)}, []string{"d p"}},
		"a link that leads back":  {[]string{looped}, []string{"d"}},
		"one within another":      {[]string{pair, pair + "/d", pair}, []string{"d p"}},
		"each engine's folder":    {[]string{pair + "/d", pair + "/p"}, []string{"d p"}},
		"one name on two nodes":   {[]string{files{pageFile("one/d", 0): page(1), pageFile("two/d", 0): page(7)}.folder(t)}, []string{"one/d two/d"}},
		"and under one top name":  {[]string{of("d").archive(t), of("d").archive(t)}, []string{"1/d 2/d"}},
		"times that do not touch": {[]string{files{pageFile("d", 600): page(1)}.folder(t), of("p").folder(t)}, []string{"p", "d"}},
	} {
		all, err := OpenAll(test.locations, Options{})
		must(t, err)
		if got := enginesOf(all); !slices.Equal(got, test.want) || len(all.Damage) > 0 {
			t.Errorf("%s: got %q, and the damage %q", name, got, all.Damage)
		}
	}
}

func TestArchiveThatCannotBeReadIsNamedBesideOneThatCan(t *testing.T) {
	good := content(t, files{pageFile("d", 0): page(1)}.archive(t))
	for _, test := range []struct {
		file, content, damage string
		incomplete            bool
	}{
		{"b.tar.gz", good[:len(good)/2], "b.tar.gz: the archive is cut short", true},
		{"b.tar.gz", "A recording has request ids", "b.tar.gz: not a folder, .tar.gz or .tar", true},
		{"b.zip", "PK", "b.zip: it was passed over", false},
	} {
		all, err := OpenAll([]string{files{"a.tar.gz": good, test.file: test.content}.folder(t)}, Options{})
		must(t, err)
		if !strings.Contains(strings.Join(all.Damage, "\n"), test.damage) || all.Incomplete != test.incomplete {
			t.Errorf("got %q, %v; want %q", all.Damage, all.Incomplete, test.damage)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	archive := files{pageFile("d", 0): page(1)}.archive(t)
	for range maxNesting + 1 {
		archive = files{"r.tar.gz": content(t, archive)}.archive(t)
	}
	if _, err := Open(archive, Options{}); err == nil || !strings.Contains(err.Error(), "archives within archives") {
		t.Errorf("got %v", err)
	}
}

func TestManySmallArchivesShareOneAllowance(t *testing.T) {
	const size = 8 << 20
	bomb := string(gzipped(slices.Concat(tarHeader(t, "unknown", size), make([]byte, size+1024))))
	bombs := files{}
	for i := range 100 {
		bombs[strings.Repeat("x", i+1)+".tgz"] = bomb
	}
	for _, location := range []string{bombs.folder(t), bombs.archive(t)} {
		if _, err := Open(location, Options{}); !errors.Is(err, errSwollen) {
			t.Errorf("got %v", err)
		}
	}
}
