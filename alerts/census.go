package alerts

// starting selects the engines that are loading their model.
const starting = `kvscope_source_up{source="vllm", reason="starting"}`

// shareOfSide gives, by kind, the share of a pool's prefills and of its decodes that are among the engines.
func shareOfSide(engines string) string {
	return `count by ($pool, kind, side) (group by ($engine, kind) (` + engines + `) * on ($engine) group_left (side) topk by ($engine) (1, $side))
/ on ($pool, side) group_left () $serving`
}

func censusRules() []Rule {
	return []Rule{
		record("side", "engine:kvscope_side:info",
			Labelled(`group by ($engine) (kvscope_engine_info{role="prefill"})`, "side", "prefill")+
				"\n# Nodes with one host name give a prefill and a decode one name, which is then on both sides.\nor "+
				Labelled(`group by ($engine) (kvscope_engine_info{role="decode"})`, "side", "decode")+"\nor on ($engine) "+
				Labelled(`group by ($engine) (kvscope_engine_info{role!~"prefill|aggregated"})`, "side", "decode")).
			help("1 for each engine that is not aggregated. `side` is `prefill`, or else `decode`, which includes engines of unknown role."),
		record("serving", "pool:kvscope_serving_engines:count", `# Engines that are loading must not dilute a fault.
count by ($pool, side) ($side unless on ($engine) (`+starting+` unless on ($engine) kvscope_finding{severity="critical"}))`),
	}
}

// active has the faults of each engine, with what they rest on as the label basis:
//
//	ledger     a verdict of the pool's, on the engines that take part in the loss
//	suspicion  what a decode's node makes of missing KV, which only the ledger can prove
//	node       any other finding
func active() string {
	const (
		findings  = `group by ($engine, kind, cause, severity) (kvscope_finding{severity!="info"} and on ($engine) kvscope_engine_info)`
		suspect   = `on ($engine, kind) (kvscope_finding{` + RecomputedKinds + `} and on ($engine, instance) kvscope_engine_info{role!~"prefill|aggregated"})`
		overruled = `
# A node that has only some of the pool's engines may count a loss where the whole pool has none.
unless on ($engine, kind) (kvscope_finding{cause=~"params_not_issued|params_not_forwarded"} and on ($pool) ($lost or $usual > $mendedShare))`
		// A light verdict must not hide a bypass that follows it.
		outranked = "\n" + `unless on ($pool) $verdict{severity="critical"} unless on ($pool, severity) $verdict`
		// A stop tells more than a partial loss, and a page more than a ticket.
		recomputed = `($unmuted{kind="transfer_stopped"} or on ($pool) $unmuted{kind="transfer_partial", severity="critical"} or on ($pool) $unmuted{kind="transfer_partial"})`
	)
	queued := `
# A node sees only that requests wait. The other side may show that they are merely queued there.
unless on ($engine, cause) (kvscope_finding{cause="transfer_hung"} and on ($engine) (` + waitsForBusyPeer() + `))`
	onEngines := func(verdict, side, involved string) string {
		ofSide := `$side{side="` + side + `"}`
		return "group by ($engine) (" + ofSide + " and on ($engine) " + involved + " or on ($pool) " + ofSide + ")\n  * on ($pool) group_left (kind, severity) " + verdict
	}
	proved := onEngines(recomputed, "decode", `(rate(kvscope_long_prompts_computed_total[2m]) > 0 or kvscope_handover_dry_long_prompts > 0)`) +
		"\nor " + onEngines(`($unmuted{kind="blocks_stranded"} unless on ($pool) $unmuted{`+RecomputedKinds+`, severity="critical"})`, "prefill", `kvscope_handovers_held >= 1`)
	return Labelled(Labelled("\n"+proved, "cause", "undetermined"), "basis", "ledger") +
		"\nor " + Labelled(findings+"\nand "+suspect+outranked+overruled, "basis", "suspicion") +
		"\nor " + Labelled(findings+"\nunless "+suspect+queued, "basis", "node")
}

func activeRules() []Rule {
	return []Rule{
		record("active", "engine:kvscope_active_finding:info", active()),
		record("affected", "pool:kvscope_affected_engines:ratio", "clamp_max("+shareOfSide("$active")+", 1)").
			help("Share of the engines of a `side` that have a finding of a `kind`, unless it is muted, or that take part in a loss that the ledger has proved."),
	}
}
