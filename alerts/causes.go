package alerts

import (
	"fmt"
	"strings"

	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// breakingSettings stop transfers by themselves, so they lead where a harmed engine has one.
var breakingSettings = []model.Cause{catalogue.ConnectorMissing, catalogue.ConnectorReplaced, catalogue.InvalidTransferParams}

// score ranks a kind's causes by their number of engines, with some set above and below.
const score = `# The ledger sees all nodes, so it outranks what one node concludes.
10000 * group by ($pool, kind) ($active{` + missedKinds + `}) * on ($pool) group_left (cause) topk by ($pool) (1, $ledgerCause{cause!="never_claimed"})
# One engine with these explains the others' findings, or matters more.
or 10000 * group by ($pool, kind, cause) ($active{cause=~"side_channel_listener_died|read_after_expiry"})
or count by ($pool, kind, cause) ($active{cause!="undetermined"})
or 0.5 * group by ($pool, kind) ($active{kind="blocks_stranded"}) * on ($pool) group_left (cause) $ledgerCause{cause="never_claimed"}
or `

func causeRules() []Rule {
	leaders := []string{
		fmt.Sprintf(`topk by ($pool) (1, $score{kind=%q} and on ($pool, cause) ($active{cause=~%q} and on ($engine) $paging))`, model.Misconfigured, anyOf(breakingSettings...)),
	}
	for _, page := range pageTable {
		kinds := string(page.kind())
		if page.harm == model.TransferStopped {
			kinds = anyOf(model.TransferStopped, model.TransferPartial)
		}
		leaders = append(leaders, fmt.Sprintf(`topk by ($pool) (1, $score{kind=~%q} and on ($pool) $paging{kind=%q})`, kinds, page.harm))
	}
	return []Rule{
		record("score", "pool:kvscope_cause:score", score+Labelled("0 * group by ($pool, kind) ($active)", "cause", model.Undetermined)),
		record("leading", "pool:kvscope_leading_cause:info", "# Causes come before their symptoms.\ngroup by ($pool, kind, cause) (\n  "+strings.Join(leaders, "\n  or on ($pool) ")+"\n)").
			help("1, with the `kind` and `cause` that a page names, for each pool that is harmed enough to page."),
	}
}
