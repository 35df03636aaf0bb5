package cpython

import (
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kvscope/kvscope/internal/testenv"
)

//go:embed testdata/churn.py
var churnScript string

const churnSize, churnCycle = 6, 16

type entry struct {
	key   string
	value float64
}

// churnState returns the dict of churn.py after a step.
func churnState(step int) []entry {
	first := max(step/churnCycle-2*churnSize, 0)
	values := make([]float64, 4*churnSize)
	oldest, end := first, first+churnSize
	for number := first * churnCycle; number <= step; number++ {
		switch cycle, phase := number/churnCycle, number%churnCycle; phase {
		case 0:
			values[end-first] = float64(number)
			end++
		case churnCycle - 1:
			oldest++
		default:
			values[cycle+phase*5%churnSize-first] = float64(number)
		}
	}
	var state []entry
	for id := oldest; id < end; id++ {
		state = append(state, entry{fmt.Sprint("request-", id), values[id-first]})
	}
	return state
}

// checkChurned returns the step that the contents show, and fails unless the dict had them.
func checkChurned(t *testing.T, contents Contents) int {
	t.Helper()
	var got []entry
	step := 0
	for i, key := range contents.Keys {
		value, _ := contents.Values[i].Number()
		got, step = append(got, entry{key.Text(), value}), max(step, int(value))
	}
	// A deletion leaves no number behind, and step 0 leaves the one that was there.
	had := func(step int) bool { return slices.Equal(got, churnState(step)) }
	if contents.Len != len(got) || !had(step) && !had(step+1) && !had(-1) {
		t.Fatalf("the dict never had %v; at step %d it had %v", got, step, churnState(step))
	}
	return step
}

func TestAChangingDictIsNeverTorn(t *testing.T) {
	reads := 100_000
	if testing.Short() {
		reads = 2000
	}
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run("%s", churnScript)
		dict := g.subject()
		g.Begin("churn()")
		accepted, rejected, states := 0, 0, map[int]bool{}
		var last Contents
		// The other conditions keep a starved writer from making this easy.
		for accepted+rejected < reads || rejected < 100 || len(states) < 100 {
			g.process.beginAttempt()
			contents := g.process.tryContents(t.Context(), dict.address, 100)
			switch err := g.process.memory.err; {
			case err == nil:
				accepted++
				if !slices.Equal(contents.Keys, last.Keys) || !slices.Equal(contents.Values, last.Values) {
					states[checkChurned(t, contents)], last = true, contents
				}
			case errors.Is(err, ErrUnstable), errors.Is(err, ErrCorrupt):
				rejected++
			default:
				t.Fatal(err)
			}
			if rejected > 2_000_000 {
				t.Fatalf("only %d attempts were accepted", accepted)
			}
		}
		t.Logf("%d reads accepted, of %d states; %d rejected", accepted, len(states), rejected)
	})
}

// This needs no second core: the writer takes its steps between the reader's system calls.
func TestChangesBetweenAnyTwoCallsAreNoticed(t *testing.T) {
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run("%s\nsteps, decoys = itertools.count(), []", churnScript)
		g.Run("def advance(count):\n for n in itertools.islice(steps, count): step(n); decoys[:] = float(-n), f'decoy-{n}'")
		dict := g.subject()
		random := rand.New(rand.NewPCG(1, 2))
		g.watch(func(uint64, int) {
			if random.IntN(12) == 0 {
				g.Run("advance(%d)", 1+random.IntN(2*churnCycle))
			}
		})
		accepted, rejected := 0, 0
		for range 1000 {
			g.process.beginAttempt()
			contents := g.process.tryContents(t.Context(), dict.address, 100)
			if !g.process.memory.failed() {
				accepted++
				checkChurned(t, contents)
			} else {
				rejected++
			}
		}
		if accepted == 0 || rejected == 0 {
			t.Errorf("%d attempts accepted and %d rejected", accepted, rejected)
		}
	})
}

// A freed float's address goes to the next float, so the pointers alone can look untouched.
func TestAReusedAddressIsNoticed(t *testing.T) {
	g := start(t, testenv.Python(t, "3.14"))
	g.Run(`
def renew():
    address, value = id(subject["a"]), int(subject["a"]) + 1
    subject["a"] = None
    subject["a"] = float(value)
    assert id(subject["a"]) == address`)
	dict := g.value(`{"a": float(1)}`)
	g.watch(func(address uint64, _ int) {
		if address == dict.address {
			g.Run("renew()")
		}
	})
	g.process.pause = 0
	if got, err := g.process.Contents(t.Context(), dict, 1); !errors.Is(err, ErrUnstable) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestADictTooLargeForTheTimeBetweenChangesIsCutShort(t *testing.T) {
	g := start(t, testenv.Python(t, "3.14"))
	dict := g.value("{str(i): i / 2 for i in range(10000)}")
	// Time is counted in bytes read, so that the machine's speed does not matter.
	read := 0
	g.watch(func(_ uint64, size int) {
		read += size
		if read > 700<<10 {
			read = 0
			g.Run(`subject["extra"] = 0.0; del subject["extra"]`)
		}
	})
	got, err := g.process.Contents(t.Context(), dict, 20_000)
	if err != nil || got.Len != 10_000 || len(got.Keys) == 0 || len(got.Keys) == got.Len {
		t.Fatalf("got %d of %d entries, %v", len(got.Keys), got.Len, err)
	}
	for i, key := range got.Keys {
		if key.Text() != fmt.Sprint(i) {
			t.Fatalf("entry %d is %q", i, key.Text())
		}
	}
}

func TestReadsOfABusyEngineNearlyAllSucceed(t *testing.T) {
	// 1,000 requests held, and every 10 ms a step that takes and releases five and renews fifty.
	const engine = `
import itertools, time, uuid
subject = {f"cmpl-{uuid.uuid4()}": time.perf_counter() for _ in range(1000)}
def run():
    while True:
        for _ in range(5):
            subject[f"cmpl-{uuid.uuid4()}"] = time.perf_counter()
            del subject[next(iter(subject))]
        for request in list(itertools.islice(subject, 50)):
            subject[request] = time.perf_counter()
        time.sleep(0.01)`
	if testing.Short() {
		t.Skip("the race detector, which runs with -short, would make the engine ten times as busy")
	}
	onEveryVersion(t, func(t *testing.T, g target) {
		g.Run("%s", engine)
		dict := g.subject()
		g.Begin("run()")
		const reads = 300
		failed := 0
		for range reads {
			if got, err := g.process.Contents(t.Context(), dict, 2000); err != nil {
				failed++
			} else if got.Len != 1000 && got.Len != 1001 {
				t.Fatalf("%d entries", got.Len)
			}
		}
		t.Logf("%d of %d reads failed", failed, reads)
		if failed > reads/100 {
			t.Fail()
		}
	})
}
