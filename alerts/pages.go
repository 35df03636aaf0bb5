package alerts

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// page is an alert that wakes somebody.
type page struct {
	// harm is the kind among the paging engines that begins it.
	harm         model.Kind
	after, holds string
	// endsOnFlow pages hold in their query, so that hand-overs which are seen to work can cut that short.
	endsOnFlow bool
	when       string
	// apart are the harms that are neither its causes nor its symptoms, and page beside it.
	apart []model.Kind
}

const failingWhen = "For $failingFor, $pagePercent or more of the pool's prefills or decodes have had a critical `%[1]s`, and still fail; " +
	"or an engine has `%[1]s`, and $pagePercent or more of the pool's hand-overs have been failing for as long."

// confirmation is the wait of the pages whose conditions have already lasted. It covers one odd evaluation.
const confirmation = "15s"

// pageTable has causes before their symptoms.
var pageTable = []page{
	{
		harm: model.EngineHung, after: confirmation, holds: "$bridge", apart: []model.Kind{suspectAnswers},
		when: "$pagePercent or more of the pool's prefills or decodes have `engine_hung`.",
	},
	{
		harm: model.HandshakeFailed, after: confirmation, endsOnFlow: true, apart: []model.Kind{suspectAnswers},
		when: fmt.Sprintf(failingWhen, model.HandshakeFailed) + " A dead listener counts at once with SGLang, and not by itself with vLLM.",
	},
	{harm: model.TransferFailed, after: confirmation, endsOnFlow: true, when: fmt.Sprintf(failingWhen, model.TransferFailed)},
	{
		harm: model.TransferStopped, after: "$stoppedFor", apart: []model.Kind{suspectAnswers},
		when: "The [ledger](alerting.md#the-ledger) shows $graveSharePercent or more of the hand-overs lost and computed again; or no KV has arrived for `bypass_seconds` (5 minutes) " +
			"while decode keeps computing long prompts; or the memory of $pagePercent or more of the prefills shows that they keep no blocks.",
	},
	{
		harm: suspectAnswers, after: "$failingFor", holds: "$bridge", apart: []model.Kind{model.EngineHung, model.HandshakeFailed, model.TransferStopped},
		when: "$suspectReads or more requests of the pool were read after expiry within 15 minutes.",
	},
	{
		harm: model.BlocksStranded, after: "$stoppedFor", holds: "$bridge",
		when: "The ledger shows $graveSharePercent or more of the hand-overs lost and left on prefill; or for $strandedFor, $pagePercent or more of the prefills have had a " +
			"critical `blocks_stranded`. With the cause `read_after_expiry`, their cache must be $fullCachePercent full.",
	},
}

// kind is that of the findings behind the page.
func (p page) kind() model.Kind {
	if p.harm == suspectAnswers {
		return model.BlocksStranded
	}
	return p.harm
}

// tellsOf reports whether findings of a kind may be behind the page. A grave partial loss pages as a stop does.
func (p page) tellsOf(kind model.Kind) bool {
	return kind == p.kind() || kind == model.TransferPartial && p.harm == model.TransferStopped
}

func (p page) name() string {
	if p.harm == suspectAnswers {
		return "KVAnswersSuspect"
	}
	return catalogue.Of(p.harm).PageAlert
}

// expr makes one incident one page, with no inhibit rule: the page that is
// first keeps the incident, whatever becomes of its cause and its symptoms.
func (p page) expr() string {
	var harms []model.Kind
	var causes, symptoms []string
	related := &causes
	for _, other := range pageTable {
		switch {
		case slices.Contains(p.apart, other.harm):
			continue
		case other.harm == p.harm:
			related = &symptoms
		default:
			*related = append(*related, other.name())
		}
		harms = append(harms, other.harm)
	}
	lines := []string{fmt.Sprintf("group by ($pool) ($paging{kind=%q})", p.harm)}
	if len(causes) > 0 {
		lines = append(lines, "# It yields to a cause that pages or is about to.", fmt.Sprintf("unless on ($pool) ALERTS{alertname=~%q}", anyOf(causes...)))
	}
	if len(symptoms) > 0 {
		lines = append(lines, "# A symptom that has paged already keeps the incident.",
			fmt.Sprintf(`unless on ($pool) ALERTS{alertname=~%q, alertstate="firing"}`, anyOf(symptoms...)))
	}
	lasts := fmt.Sprintf("$incident{kind=~%q}", anyOf(harms...))
	if p.endsOnFlow {
		lasts = "(max_over_time(" + lasts + "[$bridge]) unless on ($pool) $flowing)"
	}
	return strings.Join(append(lines, "# Once firing, it holds for as long as the incident lasts.",
		fmt.Sprintf(`or group by ($pool) (ALERTS{alertname=%q, alertstate="firing"} and on ($pool) %s)`, p.name(), lasts)), "\n")
}

func pages() []Rule {
	var rules []Rule
	for _, p := range pageTable {
		book, description := runbookOf(p.kind()), pageDescription(p.kind())
		if p.harm == suspectAnswers {
			book, description = suspectRunbook(), suspectDescription()
		}
		rules = append(rules, Rule{
			Alert: p.name(), Expr: p.expr(), For: p.after, KeepFiringFor: p.holds, When: p.when, Runbook: book,
			Labels: severityLabel(model.Critical), Annotations: annotations(poolSummary(book), description, FleetDashboard),
		})
	}
	return rules
}

func suspectRunbook() Runbook {
	cause := catalogue.Of(model.BlocksStranded).Cause(catalogue.ReadAfterExpiry)
	return Runbook{Meaning: "Several answers may be wrong, because decode read KV that prefill had freed", Harm: cause.Harm, Confirm: cause.Confirm, Fix: cause.Remedy}
}
