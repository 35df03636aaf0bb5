package web

import (
	"testing"
	"time"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/simulate"
)

const verdict, firstCard = `one("#verdict")`, `one(".fault")`

func TestFindingLeadsOnAndStaysReadableAfterItClears(t *testing.T) {
	n := newNode(t)
	n.pool.SetFault(simulate.ParamsNotForwarded, 1)
	n.run(time.Minute)
	n.open(desktop)
	n.Eval(`window.card = one(".fault")`)
	n.shows("card", "Critical.*params_not_forwarded.*What to do.*were lost")
	n.mend()
	n.run(20 * time.Minute)
	n.refresh()
	n.shows(verdict, "OK.*An incident ended 2[01] minutes ago")
	n.shows("card", "Cleared.*params_not_forwarded.*was critical.*Make the router copy.*were lost")

	n.open(desktop)
	n.shows(firstCard, "Cleared.*were lost")
	n.holds(`fetch(one(".fault a", "Recording").href).then((r) => r.ok && r.headers.get("Content-Type") === "application/gzip")`)

	n.Call("Browser.grantPermissions", map[string]any{"permissions": []string{"clipboardReadWrite"}}, nil)
	n.click(`one("button", "Copy")`)
	n.Eval(`navigator.clipboard.readText().then((text) => window.copied = text)`)
	n.holds(`/CRITICAL  transfer_stopped . params_not_forwarded  on decode.*cleared.*were lost.*Next: Make.*gpu-7.*incidents.\w+-\w+.tar.gz/s.test(copied)`)

	n.click(`one(".fault a", "Runbook")`)
	n.Await(`document.querySelector(":target")?.id === "params_not_forwarded"`)
	n.shows(`document.querySelector(":target")`, "Fix.*kubectl")
}

func TestEachIncidentHasItsOwnEntry(t *testing.T) {
	n := newNode(t)
	for i, length := range []time.Duration{time.Minute, 15 * time.Second, 15 * time.Second} {
		n.breakDecode(i % 2)
		n.run(length)
		n.mend()
		n.run(time.Minute)
	}
	n.open(desktop)
	n.holds(`all(".entry").length === 3`)
	n.shows(`all(".entry")[0]`, `transfer_failed \S+ \w+ on decode-0 .*after [1-3]\d s`)
	n.shows(`all(".entry")[1]`, `transfer_failed \S+ \w+ on decode-1 .*after [1-3]\d s`)
	n.shows(`all(".entry")[2]`, `transfer_failed \S+ \w+ on decode-0 .*after [67]\d s`)
}

func TestChartsHaveTimesMarksAndValues(t *testing.T) {
	n := newNode(t)
	n.breakDecode(0)
	n.run(time.Minute)
	n.mend()
	n.run(time.Minute)
	const plot, readout = `engine("decode-0").querySelector(".plot")`, `one("#readout")`
	for _, s := range []screen{desktop, phone} {
		n.open(s)
		n.holds(`all(".plot").length === 4 && all(".plot, .axis").every((e) => box(e).left === box(one(".plot")).left && box(e).width === box(one(".plot")).width)`)
		n.holds(`document.documentElement.scrollWidth <= innerWidth`)
		n.holds(`all(".axis").every((axis) => axis.textContent === "03:0203:04")`)

		// What is read at a label or at a mark tells that it stands at its time.
		shareOf := func(x string) float64 {
			return n.Eval("(" + x + " - box(" + plot + ").left) / box(" + plot + ").width").(float64)
		}
		pick := func(share float64) {
			if at := n.pointAt(plot, share); s.phone {
				n.tap(at)
			} else {
				n.mouse(at, "mouseMoved")
			}
		}
		pick(shareOf(`box(one(".axis line")).left - 1`))
		n.shows(readout, `^03:02:00 UTC\nexternal KV: [\d.]+K$`)
		pick(shareOf(`box(one(".plot .began")).left`))
		n.shows(readout, `external KV: 0\n03:03:\d\d transfer_failed began$`)
		pick(shareOf(`box(one(".plot .ended")).right`))
		n.shows(readout, `03:04:\d\d transfer_failed cleared$`)
		n.holds(`box(%[1]s).left >= 0 && box(%[1]s).right <= innerWidth`, readout)
		n.holds(`!engine("decode-1").querySelector(".began")`)
		pick(0.005)
		n.shows(readout, "no data")
	}

	n.open(desktop)
	n.Eval(plot + `.closest(".engine").querySelector("a").focus()`)
	n.press("Tab")
	now := n.pool.Now()
	n.shows(readout, "^"+now.Format(time.TimeOnly))
	n.press("ArrowLeft")
	n.press("ArrowLeft")
	n.press("ArrowRight")
	n.run(time.Minute)
	n.refresh()
	n.shows(readout, "^"+now.Add(-interval).Format(time.TimeOnly)+" UTC\\nexternal KV")
	n.press("Escape")
	n.holds(`!%s.checkVisibility()`, readout)
}

func TestUnreachableEngineIsTheHeadline(t *testing.T) {
	n := newNode(t)
	n.unread[n.pool.Decodes[1]] = model.Failf(model.ReasonUnreachable, "connection refused")
	n.run(interval)
	n.open(phone)
	n.shows(verdict, "Unreachable kvscope cannot reach decode-1")
	n.shows(firstCard, "What to check.*still runs.*decode-1 at 10.0.0.7:8000: connection refused. It last answered at 2027-01-15 03:03:00")
	n.holds(`box(one("h3", "What to check").nextElementSibling).bottom <= innerHeight`)

	n.breakDecode(0)
	n.run(time.Minute)
	n.refresh()
	n.shows(verdict, `Critical.*\(decode-0\). kvscope cannot reach decode-1`)
}

func TestEngineThatLeavesWhileBrokenIsNoRecovery(t *testing.T) {
	n := newNode(t)
	n.breakDecode(0)
	n.run(time.Minute)
	n.pool.Decodes[0].Drain()
	n.gone[n.pool.Decodes[0]] = true
	n.run(10 * time.Minute)
	n.open(desktop)
	n.shows(verdict, "Engine left decode-0 left while broken")
	n.shows(firstCard, "Engine left.*no recovery was seen.*last seen at 2027-01-15 03:04:00")
	n.holds(`!one(".verdict.good") && !/Cleared/.test(one("#findings").innerText)`)

	n.pool.AddDecode()
	n.run(time.Minute)
	n.refresh()
	n.shows(verdict, "OK")
	n.shows(firstCard, "Engine left")
}

func TestNoEngineLooksHealthierThanItWasSeenToBe(t *testing.T) {
	n := newNode(t)
	const decode, prefill = `engine("decode-0")`, `engine("prefill-0")`
	n.open(desktop)
	n.shows(decode, "Receiving KV")
	n.shows(prefill, "No fault")

	n.breakDecode(0)
	n.run(time.Minute)
	n.refresh()
	n.shows(decode, "Critical.*External KV\\s+none: transfers fail")
	n.shows(prefill, "Involved.*transfer_failed on decode-0")
	n.shows(firstCard, "At the other end: prefill-0")
	n.mend()

	n.pool.Workload.Rate = 0
	n.run(4 * time.Minute)
	n.refresh()
	n.shows(decode, "Idle.*The last hand-over was 4 minutes ago")
	n.shows(verdict, "Idle No fault found, but")
	n.holds(`!one(".good")`)

	// Without its memory in sight, prefill has no finding of its own.
	n.pool.Workload.Rate, n.noMemory = busy.Rate, true
	n.run(5 * time.Minute)
	n.pool.SetFault(simulate.ParamsNotIssued, 1)
	n.run(90 * time.Second)
	n.open(desktop)
	n.shows(firstCard, "params_not_issued.*It points at prefill-0")
	n.shows(prefill, "Blamed.*transfer_stopped on decode")
}

func TestCardsKeepTheirPlaces(t *testing.T) {
	for _, s := range []screen{{1280, 500, false}, phone} {
		n := newNode(t)
		n.open(s)
		// The reader is at the last two engines when the first of them breaks, a finding appears above, and both pass.
		n.Eval(`engine("decode-1").scrollIntoView({block: "start"}); scrollBy(0, -40);
			window.places = () => all(".engine").map((card) => card.id).join() + Math.round(box(engine("decode-1")).top / 3);
			window.before = places()`)
		n.breakDecode(1)
		n.run(time.Minute)
		n.refresh()
		n.holds(`document.title.includes("Critical") && places() === before`)
		n.mend()
		n.refresh()
		n.holds(`document.title.includes("OK") && places() === before`)

		// At the top, a graver fault comes while the remedy of another is being read.
		n.pool.SetFault(simulate.TransferFails, 0.1)
		n.run(time.Minute)
		n.open(s)
		n.Eval(`window.card = one(".fault")`)
		n.shows("card", "Warning.*transfer_failed")
		n.run(6 * time.Minute)
		n.refresh()
		n.pool.SetFault(simulate.ParamsNotIssued, 1)
		n.run(30 * time.Second)
		n.refresh()
		n.shows(verdict, "Critical")
		n.holds(`scrollY === 0 && one(".fault") === card && card.open && one(".fault.critical")`)
	}
}

func TestRemedyIsOnAPhonesFirstScreen(t *testing.T) {
	n := newNode(t)
	for _, fault := range []simulate.Fault{simulate.ParamsNotIssued, simulate.TransferFails, simulate.RequestDropped} {
		n.pool.SetFault(fault, 1)
		n.run(time.Minute)
		n.open(phone)
		n.shows(firstCard, "Critical")
		n.holds(`scrollY === 0 && box(one("h3", "What to do").nextElementSibling).bottom <= innerHeight`)
		n.mend()
	}
}
