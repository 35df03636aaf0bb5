package alerts

// Who is in a pool, and how many have a finding.
const (
	EngineSide    = "engine:kvscope_side:info"
	AffectedRatio = "pool:kvscope_affected_engines:ratio"
)

// starting selects the engines that are loading their model.
const starting = `kvscope_source_up{source="vllm", reason="starting"}`

// shareOfSide gives, by kind, the share of a pool's prefills and of its decodes that are among the engines.
func shareOfSide(engines string) string {
	return `count by ($pool, kind, side) (group by ($engine, kind) (` + engines + `) * on ($engine) group_left (side) topk by ($engine) (1, $side))
/ on ($pool, side) group_left () $serving`
}

func censusRules() []Rule {
	return []Rule{
		record("side", EngineSide,
			Labelled(`group by ($engine) (kvscope_engine_info{role="prefill"})`, "side", "prefill")+"\nor on ($engine) "+
				Labelled(`group by ($engine) (kvscope_engine_info{role!~"prefill|aggregated"})`, "side", "decode")).
			help("1 for each engine that is not aggregated. `side` is `prefill`, or else `decode`, which includes engines of unknown role."),
		record("active", "engine:kvscope_active_finding:info", `# Not muted, and of an engine that is still there.
group by ($engine, kind, cause, severity) (kvscope_finding{severity!="info"} and on ($engine) kvscope_engine_info)`),
		record("serving", "pool:kvscope_serving_engines:count", `# Engines that are loading must not dilute a fault.
count by ($pool, side) ($side unless on ($engine) (`+starting+` unless on ($engine) $active{severity="critical"}))`),
		record("receiving", "pool:kvscope_kv_receiving:count", "count by ($pool) (kvscope_kv_receiving == 1)"),
		record("affected", AffectedRatio, "clamp_max("+shareOfSide("$active")+", 1)").
			help("Share of the engines of a `side` that have a finding of a `kind`, unless it is muted."),
	}
}
