package cpython

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestScalars(t *testing.T) {
	integer := func(n int64) Value { return Value{Kind: Int, bits: uint64(n)} }
	text := func(s string) Value { return Value{Kind: Str, text: s} }
	tests := map[string]Value{
		"None": {Kind: None}, "True": {Kind: Bool, bits: 1}, "False": {Kind: Bool},
		"0": integer(0), "-7": integer(-7), "2**30": integer(1 << 30), "-2**45 - 1": integer(-1<<45 - 1),
		"2**63 - 1": integer(math.MaxInt64), "2**63": {Kind: Other}, "10**40": {Kind: Other},
		"-1.25": {Kind: Float, bits: math.Float64bits(-1.25)},
		`""`:    text(""), `"ascii"`: text("ascii"), `"café"`: text("café"), `"请求"`: text("请求"), `"a😀"`: text("a😀"),
		`"\ud800"`: text("\ufffd"), `"x" * 200`: text(strings.Repeat("x", 200)),
		`"😀" * 10**6`:                    text(strings.Repeat("😀", MaxText)),
		`type("S", (str,), {})("sub")`:   text("sub"),
		`type("S", (str,), {})("süb 请")`: text("süb 请"),
		`type("I", (int,), {})(5)`:       integer(5),
		`b"bytes"`:                       {Kind: Bytes, text: "bytes"}, `b""`: {Kind: Bytes}, `b"x" * 10**6`: {Kind: Bytes, text: strings.Repeat("x", MaxText)},
		"(1,)": {Kind: Other},
	}
	onEveryVersion(t, func(t *testing.T, g target) {
		for expression, want := range tests {
			got := g.value(expression)
			got.address = 0
			if got != want {
				t.Errorf("%s: got %+v, want %+v", expression, got, want)
			}
			var truth bool
			g.Eval(&truth, "bool(subject)")
			if got, ok := got.Truth(); ok != (want.Kind != Other) || ok && got != truth {
				t.Errorf("%s: its truth is %v, %v", expression, got, ok)
			}
		}
	})
}

func TestAttributesInEveryLayout(t *testing.T) {
	const classes = `
import abc, types
def make(*bases, count=0, before=None, after=None, **body):
    cls = type(bases[0] if bases else object)("C", bases, body)
    if before: before(cls())
    o = cls()
    o.gone, o.a = 0, 1
    for i in range(count): setattr(o, f"x{i}", i)
    o.b = "two"
    if after: after(o)
    return o
def reverse(o): o.other, o.b, o.a = 1, 2, 3
def replace(o): o.__dict__ = dict(o.__dict__)
def late(o): vars(o); o.a = 5; o.extra = 1; o.a = 1
def odd_key(o): vars(o)[3] = 4
def sibling(o):
    for i in range(20): setattr(type(o)(), f"y{i}", i)
class Slotted: __slots__ = ("s", "t")`
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run("%s", classes)
		for _, expression := range []string{
			"make()", "make(count=20)", "make(count=80)", "make(count=300)", "make(abc.ABC)", "make(Slotted)", "make(Exception)",
			"make(before=reverse)", "make(after=vars)", "make(after=replace)", "make(after=late)", "make(after=odd_key)",
			"make(after=sibling)", "make(missing=1)", "types.SimpleNamespace(gone=0, a=1, b='two')",
		} {
			object := g.value(expression)
			if strings.Contains(expression, "missing") || strings.Contains(expression, "after") {
				g.Run("del subject.gone")
			} else {
				g.Run("subject.gone = None")
			}
			var hasGone bool
			g.Eval(&hasGone, `hasattr(subject, "gone")`)
			got, err := g.process.Attributes(t.Context(), object, "a", "b", "gone", "missing", "other")
			if err != nil || got["a"].Int() != 1 || got["b"].Text() != "two" || (got["gone"].Kind == None) != hasGone ||
				got["missing"].Kind != Absent || got["other"].Kind != Absent || !hasGone && len(got) != 2 {
				t.Errorf("%s: got %v, %v", expression, got, err)
			}
		}
		for _, expression := range []string{"object()", "Slotted()", "type('C', (), {})()", "None", "[]"} {
			if got, err := g.process.Attributes(t.Context(), g.value(expression), "a"); len(got) != 0 || err != nil {
				t.Errorf("%s: got %v, %v", expression, got, err)
			}
		}
	})
}

func TestContents(t *testing.T) {
	const limit = 70_000
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run(`
from collections import defaultdict
def numbered(count, step=1):
    d = {f"id-{i}": i / 2 for i in range(count)}
    for i in range(count):
        if i % step: del d[f"id-{i}"]
    return d
def cleared():
    d = numbered(9); d.clear(); return d
class C:
    def __init__(self): self.a, self.b = 1.0, 2.0`)
		// The sizes cross each width of the hash table's index.
		for _, expression := range []string{
			"{}", "cleared()", "numbered(5)", "numbered(85)", "numbered(86)", "numbered(9000, 7)", "numbered(21845)",
			"numbered(70001)", "defaultdict(list, numbered(3))", "{1: 1.0, **numbered(3)}", "vars(C())",
		} {
			got, err := g.process.Contents(t.Context(), g.value(expression), limit)
			if err != nil {
				t.Fatalf("%s: %v", expression, err)
			}
			var lines strings.Builder
			for i, key := range got.Keys {
				number, _ := got.Values[i].Number()
				fmt.Fprintf(&lines, "%s=%.1f\n", key.Text(), number)
			}
			var want string
			g.Eval(&want, `"".join(f"{k if k != 1 else ''}={v}\n" for k, v in list(subject.items())[:%d]) + str(len(subject))`, limit)
			if diff := cmp.Diff(want, fmt.Sprint(lines.String(), got.Len)); diff != "" {
				t.Errorf("%s: %.1000s", expression, diff)
			}
		}
	})
}

func TestListsAndSizes(t *testing.T) {
	onEveryVersion(t, func(t *testing.T, g target) {
		for expression, want := range map[string]int{"set()": 0, "set(range(900)) - {3}": 899, "[0] * 7": 7, "dict(a=1)": 1} {
			if got, err := g.process.Len(t.Context(), g.value(expression)); got != want || err != nil {
				t.Errorf("len(%s) = %d, %v", expression, got, err)
			}
		}
		if got, err := g.process.Elements(t.Context(), g.value(`[3, "a", None]`), 2); err != nil || len(got) != 2 || got[0].Int() != 3 || got[1].Text() != "a" {
			t.Errorf("got %v, %v", got, err)
		}
		if got, err := g.process.Elements(t.Context(), g.value("[]"), 2); err != nil || len(got) != 0 {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestModulesAreSearchedOnlyWhenTheyChange(t *testing.T) {
	onEveryVersion(t, func(t *testing.T, g target) {
		const modules = 5000
		g.Run(`sys.modules.update((f"package.module_{i}", sys) for i in range(%d))`, modules)
		read := 0
		g.watch(func(_ uint64, size int) { read += size })
		for _, step := range []struct {
			change   string
			want     int64
			maxBytes int
		}{
			{"pass", 0, math.MaxInt},
			{"pass", 0, 1000},
			{`sys.modules["late"] = 1`, 1, math.MaxInt},
			{`sys.modules["late"] = 2`, 2, 30 * modules},
			{`del sys.modules["late"]`, 0, math.MaxInt},
		} {
			g.Run("%s", step.change)
			read = 0
			if got, err := g.process.Module(t.Context(), "late"); err != nil || got.Int() != step.want || read > step.maxBytes {
				t.Errorf("after %s: got %v, %v, from %d bytes", step.change, got, err, read)
			}
		}
	})
}
