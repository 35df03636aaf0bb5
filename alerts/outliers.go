package alerts

// This file finds the engine or node that is slow or failing for all its peers.
// Each peer sees only a small share of it, often too small for a finding. The
// series by pair grow with the square of a pool, so only failing pairs are recorded.

func peerSpeedRules() []Rule {
	return []Rule{
		record("peerTransfers", "peer:kvscope_transfers:rate5m", "sum by ($pool, peer) (rate(kvscope_nixl_transfers_total[5m])) > 0"),
		record("peerSize", "peer:kvscope_transfer_bytes:mean5m", "sum by ($pool, peer) (rate(kvscope_nixl_transfer_bytes_total[5m])) / $peerTransfers"),
		record("peerSpeed", "peer:kvscope_speed_bytes_per_second:p75_5m", `# Three quarters of its peers get this speed or less.
quantile by ($pool, peer) (0.75, rate(kvscope_nixl_transfer_bytes_total[5m]) / (rate(kvscope_nixl_transfer_seconds_total[5m]) > 0))
and $peerTransfers * 300 >= $leastSample`),
	}
}

const pairFailures = `sum by ($engine, peer) (rate(kvscope_nixl_failed_transfers_total[5m]) > 0)
or sum by ($engine, peer) (rate(kvscope_log_failures_total{kind=~"handshake_failed|transfer_failed", peer!=""}[5m]) > 0)`

const failingPairs = `count by ($pool, peer) ($pairFailures unless sum by ($engine, peer) (rate(kvscope_nixl_transfers_total[5m])) > $pairFailures)`

const failingPeers = `$failingPairs >= 2 and sum by ($pool, peer) ($pairFailures) * 300 >= $leastFailures
unless $failingPairs < $nearlyAll * count by ($pool, peer) (group by ($engine, peer) (rate(kvscope_nixl_transfers_total[5m]) > 0) or $pairFailures)
# Without the probes, the pairs that work are not seen.
unless ($failingPairs < on ($pool) group_left () $serving{side="decode"} / 2 unless on ($pool) $peerTransfers)`

// slowerThanOthers selects the speeds far under the pool's better ones, unless the transfers are much smaller.
func slowerThanOthers(speed, size string) string {
	return speed + " < on ($pool) group_left () quantile by ($pool) (0.75, " + speed + ") / $outlierFactor\n" +
		"and ignoring (measure) " + size + " >= on ($pool) group_left () quantile by ($pool) (0.5, " + size + ") * $likeSize"
}

// asEngines gives peers the names of their engines. One that no kvscope watches keeps its id or address.
func asEngines(peers string) string {
	return `group by ($engine) (
  $peerID and on ($pool, peer) ` + peers + `
  or label_replace(` + peers + ` unless on ($pool, peer) $peerID, "engine", "$1", "peer", "(.*)")
)`
}

const badNodes = `count by ($node) ($placed and on ($engine) $outlier) >= 2
and count by ($node) ($placed and on ($engine) $outlier) >= $nearlyAll * count by ($node) ($placed)`

func outlierRules() []Rule {
	return []Rule{
		record("peerID", "engine:kvscope_peer_id:info",
			`group by ($engine, peer) (label_replace(kvscope_engine_info{engine_id!=""}, "peer", "$1", "engine_id", "(.*)"))`),
		record("placed", "engine:kvscope_placement:info", "group by ($engine, instance) (kvscope_engine_info and on ($engine) $side)"),
		record("pairFailures", "pair:kvscope_failures:rate5m", pairFailures),
		record("failingPairs", "peer:kvscope_failing_pairs:count", failingPairs),
		record("failingPeers", "peer:kvscope_failing:count", failingPeers),
		record("slowPeers", "peer:kvscope_slow:bytes_per_second", slowerThanOthers("$peerSpeed", "$peerSize")),
		record("outlier", "engine:kvscope_outlier:info",
			Labelled("(\n"+asEngines("$failingPeers")+"\nor group by ($engine) ($engineFailedRatio >= $nearlyAll)\n)\n"+
				"# Where nearly all fails, no engine stands out.\nunless on ($pool) $failedRatio > $nearlyAll", "symptom", "failing")+"\nor "+
				Labelled(asEngines("$slowPeers")+"\n# The side that makes the transfers is measured by itself.\nor group by ($engine) (\n"+
					slowerThanOthers(`$measure{measure="speed"}`, `$measure{measure="size"}`)+"\n)", "symptom", "slow")).
			help("1 for an engine that is `slow` or `failing` (the label `symptom`) with nearly all its peers."),
		record("badNodes", "instance:kvscope_outliers:count", badNodes),
		record("loneOutlier", "engine:kvscope_lone_outlier:info", `# What another warning does not already cover.
$outlier unless on ($engine) ($placed and on ($node) $badNodes)
unless on ($engine) $worseEngine{measure="speed"}
unless on ($engine, symptom) `+Labelled(`$active{kind=~"handshake_failed|transfer_failed"} and on ($engine) $side{side="decode"}`, "symptom", "failing")),

		outlierAlert("KVPeerFailing", "failing",
			"Most transfers with one engine fail, for two or more and $nearlyAllPercent of its peers, while the rest of the pool works.",
			Runbook{
				Meaning: "One engine fails for nearly all its peers",
				Harm:    "The requests that pass through it end in errors or are computed twice. Its `/health` may stay 200, so the router goes on using it.",
				Confirm: "`$pairFailures` has the failures by pair, and `kvscope_log_failures_total` their cause.",
				Fix:     "Take it out of the router's pool. Restart it if its side channel no longer listens; otherwise check its address, and the links and network policy of its node.",
			}),
		outlierAlert("KVPeerSlow", "slow",
			"Transfers with one engine run at under a third of the others' speed, at like sizes, for $nearlyAllPercent of its peers.",
			Runbook{
				Meaning: "One engine is slow for nearly all its peers",
				Harm:    "The requests that pass through it wait longer for their first token, which shows as a tail on every peer.",
				Confirm: "Compare `$peerSpeed` among the prefills, and `$measure{measure=\"speed\"}` among the decodes. `kvscope_kv_path_info` shows a fall to TCP.",
				Fix:     "Take it out of the router's pool. Then run `kvscope doctor` on its node, and check its links, its RDMA devices and its UCX settings.",
			}),
		warning(Rule{
			Alert: "KVNodeDegraded", Expr: "$badNodes", For: "$trendFor", KeepFiringFor: "$bridge",
			When: "Two or more, and $nearlyAllPercent, of a node's engines are slow or failing for their peers.",
			Annotations: annotations("Node {{ $labels.instance }}: Its engines are slow or failing for their peers.",
				listed("printf `$outlier and on ($engine) $placed{$cluster=%q, instance=%q}` $labels.$cluster $labels.instance | query", " ({{ .Labels.symptom }})")+
					"Next: "+nodeFix, FabricDashboard),
			Runbook: Runbook{
				Meaning: "The engines of one node are slow or failing for their peers, so the node is at fault",
				Harm:    "Every pool with an engine there has slow or failed requests, and so will the next engine that is placed there.",
				Confirm: "`$outlier` lists the engines. Look for `link_unhealthy` on them, and compare the node's link rates and errors with another's.",
				Fix:     nodeFix,
			},
		}),
	}
}

const nodeFix = "Cordon the node and move its engines. Then check `ibstat`, `dmesg`, the switch's ports, and that its RDMA device plugin and nvidia_peermem are loaded."

func outlierAlert(name, symptom, when string, book Runbook) Rule {
	matcher := `symptom="` + symptom + `"`
	return poolWarning(Rule{
		Alert: name, Expr: "count by ($pool) ($loneOutlier{" + matcher + "})", For: "$trendFor", When: when, Runbook: book,
	}, listed(ofPool("$loneOutlier{"+matcher+", %s}"), ""))
}
