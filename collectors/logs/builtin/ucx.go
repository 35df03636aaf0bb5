package builtin

import (
	"regexp"
	"strings"

	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/collectors/logs/unwrap"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// ucxSite begins the site of UCX's lines. The thread follows, since a table's rows name no file.
const ucxSite = "ucx:"

var ucx = &rule.Set{
	// https://github.com/openucx/ucx/blob/9466d104a317c8ffddd9734e72055d8bbda021b3/src/ucs/debug/log.c#L29-L38
	Format: unwrap.Format{Loggers: []unwrap.Logger{
		{
			Prefix:   regexp.MustCompile(`^(?:\[[\d.]+\] )?\[(?P<site>[\w.-]+:(?P<pid>\d+) *:\w+)[^\]]*\] +(?:[\w.]+:\d+ +)?(?:UCX +(?P<level>[A-Z]+) )?`),
			Landmark: `\[\d{10}\.\d+\] \[|\[[\w.-]+:\d+ *:\d+:\d+\] `, Site: ucxSite,
		},
		// People often cut the time and the thread off.
		{Prefix: regexp.MustCompile(`^(?P<site>\w+\.c):\d+ +UCX +(?P<level>[A-Z]+) `), Site: ucxSite},
	}},
	Rules: []rule.Rule{
		// https://github.com/openucx/ucx/blob/9466d104a317c8ffddd9734e72055d8bbda021b3/src/ucs/debug/debug.c#L1044
		{Match: `Caught signal \d+(?: \((?:Segmentation fault|Aborted|Bus error|Illegal instruction|Floating point exception))?`, Level: unwrap.Info, Native: true, Role: rule.Signal},
		{Match: `(?:==== )?backtrace \(tid: *\d+\)`, Level: unwrap.Info, Native: true, Role: rule.Signal},
		// UCX logs a completion error below its warning level when NIXL handles it.
		// https://github.com/openucx/ucx/blob/9466d104a317c8ffddd9734e72055d8bbda021b3/src/uct/ib/mlx5/ib_mlx5_log.c#L180
		{Match: `\(synd 0x(?P<syndrome>[0-9a-f]+) vend |completion(?:\[\d+\])? with error`, Level: unwrap.Info, Native: true, Kind: model.TransferFailed, Cause: catalogue.RDMACompletionError},
		// With UCX_PROTO_INFO, a table says how each operation is done at each size. Only the last row counts, since emulation of small sizes is normal.
		// https://github.com/openucx/ucx/blob/9466d104a317c8ffddd9734e72055d8bbda021b3/src/ucp/proto/proto_debug.c#L177
		{Match: `(?P<operation>[a-z][a-z ]+ by ucp_[\w *()/\[\],-]*)`, Level: unwrap.Info, Native: true, Role: rule.Report, Read: readTableTitle, About: "UCX's protocol tables"},
		{
			Match: `\d*\.\.inf *\|[^|]*(?P<method>software emulation|zero-copy)(?:[^|]*\| *(?P<lane>[\w/:.% -]*\w))?`,
			Level: unwrap.Info, Native: true, Role: rule.Report, Read: readTableRow, Kind: model.TransportDegraded, Cause: catalogue.EmulatedDataPath,
		},
		// https://github.com/openucx/ucx/blob/9466d104a317c8ffddd9734e72055d8bbda021b3/src/ucp/core/ucp_worker.c#L1987
		{Match: `\brma_am\(tcp/`, Level: unwrap.Info, Native: true, Role: rule.Report, Read: readLanes, Kind: model.TransportDegraded, Cause: catalogue.EmulatedDataPath},
		{Match: `does not have fabric property`, Level: unwrap.Info, Role: rule.Fact, Shows: model.LacksFabricMemory},
		{Match: `unused environment variables?:`, Level: unwrap.Info, Role: rule.Harmless, About: "UCX's notice of unused variables"},
	},
	Sites: []rule.Site{{Name: regexp.MustCompile(`^` + ucxSite), Layer: ucxLayer}},
	Regions: []rule.Region{
		// libucs is left out: UCX's handler is on top of every backtrace in a process that has loaded it.
		{Native: regexp.MustCompile(`\b(?P<library>libuc[pt][\w-]*\.so)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`(?:^|[\s(])(?P<symbol>uc[pt]_[a-z]\w+)`), Scope: rule.InTransfer},
		{Native: regexp.MustCompile(`ucp_(?:init|mem_map|worker_create)`), Scope: rule.InStartUp},
	},
}

var (
	// UCX also chooses a protocol from host memory for every peer, which is emulated on healthy NVLink and carries no KV.
	gpuToGPU = regexp.MustCompile(`remote memory (?:read|write) .*(?:into|from) (?:cuda|rocm|ze-device)\S*(?: memory)? (?:from|to) (?:cuda|rocm|ze-device)`)
	rdmaLane = regexp.MustCompile(`\b(?:rc|dc|ud)_(?:mlx5|verbs)\b`)
	fastLane = regexp.MustCompile(rdmaLane.String() + `|\b(?:cuda|rocm)_ipc\b`)
)

// tableTitles has the title of the table that each thread is printing.
type tableTitles struct {
	rule.Recent[unwrap.Source, string]
}

func readTableTitle(m *rule.Match, _ *rule.Failure, known *rule.Memory) rule.Verdict {
	const maxBytes = 400 // UCX's titles have about 100
	rule.StateOf[tableTitles](known).Put(m.Line.Source, model.CleanText(m.Group("operation"), maxBytes))
	return rule.Noted
}

// readTableRow takes a row without a title to be about KV: it was pasted for a reason.
func readTableRow(m *rule.Match, f *rule.Failure, known *rule.Memory) rule.Verdict {
	f.Caption = rule.StateOf[tableTitles](known).Get(m.Line.Source)
	switch lane := m.Group("lane"); {
	case f.Caption != "" && !gpuToGPU.MatchString(f.Caption):
		return rule.Ignored
	case m.Group("method") == "zero-copy":
		known.Facts.ZeroCopy = known.Facts.ZeroCopy || f.Caption != "" && fastLane.MatchString(lane)
		return rule.Noted
	case rdmaLane.MatchString(lane):
		f.Circumstances |= model.StagesOnHost
	}
	return rule.Failed
}

// readLanes fails only if TCP is all that UCX has for a peer. rma_am alone says
// that no lane does plain RMA, but zero-copy has lanes of its own.
func readLanes(m *rule.Match, _ *rule.Failure, _ *rule.Memory) rule.Verdict {
	if fastLane.MatchString(m.Line.Message) || strings.Contains(m.Line.Message, " self cfg") {
		return rule.Ignored
	}
	return rule.Failed
}
