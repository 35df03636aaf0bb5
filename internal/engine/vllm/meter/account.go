package meter

import (
	"cmp"
	"net/netip"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// view is an engine's readings with what its meter remembers.
type view struct {
	*model.Engine
	*Meter
}

func (e view) account(step *model.Work) model.Account {
	account := model.Account{
		Role: e.role, DeclaredRole: e.declaredRole(), Part: e.part(), Can: e.capabilities(),
		Step: step, Life: e.totals.Work, Recent: e.recent,
		Load: e.load(), Transfers: e.transferTotals(), Lease: e.lease(), Compat: e.Compat(), Words: e.words(),
	}
	if started := e.Metrics.Value.Gauges[model.StartTime]; started > 0 {
		account.Started = time.Unix(int64(started), 0)
	}
	account.Compat.Layout = cmp.Or(account.Compat.Layout, e.log.Layout)
	account.Transport = e.transportSetup(account.Compat)

	idle := e.totals.Started > 0 && e.totals.Running+e.totals.Waiting == 0
	account.Load.Resting = e.Metrics.Up() && (e.Metrics.Value.NIXL || e.Settings.Has(model.ConnectorWritten)) && idle && !account.Lease.NeverRests
	return account
}

func (e view) capabilities() model.Capabilities {
	scrape := e.Metrics.Value
	_, countsRunning := scrape.Gauges[model.RunningRequests]
	_, timesTransfers := scrape.Histograms[model.TransferSeconds]
	_, timesPosts := scrape.Histograms[model.PostSeconds]
	can := model.Capabilities{
		CountHandovers: e.countsHandovers(),
		CountFailures:  e.counts(model.FailedTransfers),
		CountExpiries:  e.counts(model.ExpiredRequests),
		CountRunning:   by(model.RunningRequests, countsRunning || scrape.Lazy),
		SizeComputed:   by(model.ComputedSizes, e.totals.Sized || e.totals.Finished == 0),
		TimeTransfers:  by(model.TransferSeconds, timesTransfers),
		TimePosts:      by(model.PostSeconds, timesPosts),
	}
	// The series that are missing have NIXL's names, which would mislead.
	if connector, isWritten := e.written(); isWritten && can.CountHandovers.Has {
		for _, capability := range []*model.Capability{&can.CountFailures, &can.CountExpiries, &can.TimeTransfers, &can.TimePosts} {
			if !capability.Has {
				capability.Missing = "this vLLM has no series for its " + connector.Transport + " connector"
			}
		}
	}
	if _, isWritten := e.written(); isWritten {
		_, countsDeferred := scrape.Gauges[model.DeferredRequests]
		can.SeeFailuresWait = by(model.DeferredRequests, countsDeferred)
	}
	if e.Log.Up() {
		can.CountExpiries = e.countsSteps()
	}
	return can
}

// by returns the capability that rests on a series.
func by(series model.Series, present bool) model.Capability {
	if present {
		return model.Capability{Has: true}
	}
	return model.Capability{Missing: missingSeries(series)}
}

func (e view) countsSteps() model.Capability {
	return model.Capability{Has: e.vanished == "", Missing: e.vanished}
}

func (e view) counts(counter model.Series) model.Capability {
	if _, present := e.Metrics.Value.Counters[counter]; !present && !e.Metrics.Value.Lazy {
		return by(counter, false)
	}
	return e.countsSteps()
}

func (e view) countsHandovers() model.Capability {
	// Ray shows a series once it is recorded, which may take this many requests.
	const lazyRequests = 1000
	life := &e.totals
	if e.vanished != "" || e.lazy && life.Started+life.Finished < lazyRequests {
		return e.countsSteps()
	}
	for _, series := range []model.Series{model.FirstTokenSeconds, model.PromptSizes, model.PromptTokens, model.MaxTokens} {
		if !life.has(series) {
			return by(series, false)
		}
	}
	return by(model.ExternalTokens, life.bySource() || life.has(model.PromisedTokens))
}

func (e view) load() model.Load {
	gauges := e.Metrics.Value.Gauges
	awake, tellsSleep := gauges[model.Awake]
	load := model.Load{
		Deferred: gauges[model.DeferredRequests], Unreceived: e.totals.Waiting, CacheTokens: gauges[model.CacheTokens],
		GeneratedTokens: e.Metrics.Value.Counters[model.GeneratedTokens], Asleep: tellsSleep && awake == 0,
	}
	load.CacheUsage, load.CacheKnown = gauges[model.CacheUsage]
	if e.arrivals.countedAtEnd {
		load.Unreceived += e.totals.Running
	}
	return load
}

func (e view) transferTotals() model.TransferTotals {
	h := e.Metrics.Value.Histograms
	totals := model.TransferTotals{
		Count: e.totals.transfers, Bytes: h[model.TransferBytes].Sum, Seconds: h[model.TransferSeconds].Sum,
		Descriptors: h[model.TransferDescriptors].Sum, DescribedCount: h[model.TransferDescriptors].Count, PostSeconds: h[model.PostSeconds].Sum,
		PerRequest: max(1, e.ranks.perTransfer), TokenGaps: h[model.TokenGapSeconds], Prefills: h[model.PrefillSeconds],
	}
	// Without a count of the transfers that end, one in flight could not be told from the next.
	if !e.State.Up() || !e.totals.has(model.TransferBytes) {
		return totals
	}
	for _, rank := range e.State.Value {
		if rank.Details == nil {
			continue
		}
		for _, count := range []*int{rank.Details.Receiving, rank.Details.Sending} {
			if count != nil {
				totals.InFlight = max(totals.InFlight, float64(*count))
			}
		}
	}
	return totals
}

func (e view) transportSetup(compat model.Compat) model.TransportSetup {
	setup := e.Settings.SetupOrZero()
	_, isWritten := e.written()
	transport := model.TransportSetup{
		Pushes: compat.Mode == model.ConnectorPush || isWritten, Pulls: e.pulls(), AwaitsPrefill: !e.pulls() && !isWritten, LocalShare: 1,
		CacheOnHost: cmp.Or(model.DetailsOf(e.State.Value).BufferDevice, setup.BufferDevice) == "cpu",
		BesideCache: e.Settings.Has(model.ConnectorCache), InPod: setup.Kubernetes,
		NVLinkBetweenNodes: e.Links.MultiNodeGPU() != "" && setup.MultiNodeNVLink,
		Circumstances:      e.log.Circumstances | e.Settings.Circumstances(),
	}
	if local := len(e.State.Value); local > 0 && e.Settings != nil {
		transport.LocalShare = float64(local) / float64(max(local, compat.TensorParallel*max(1, e.Settings.PipelineParallel)))
	}
	if setup.Libfabric {
		transport.Circumstances |= model.UsesLibfabric
	}
	if setup.Libfabric && setup.UCX {
		transport.Circumstances |= model.UsesUCX
	}
	if e.Links.MultiNodeGPU() != "" && setup.UCX && setup.AllArguments && !setup.MultiNodeNVLink {
		transport.Circumstances |= model.LacksFabricMemory
	}
	return transport
}

func (e view) words() *model.Words {
	words := &model.Words{
		Transport: "NIXL", ExternalTokens: "external_kv_transfer", DeclareDecode: "kv_role kv_consumer",
		HiddenFailures: "No request ended in an error: vLLM recomputed the prompts or, with a hybrid model, may have answered from missing KV.",
		NeverHeld:      "They are still in its _reqs_to_process, and never reached _reqs_to_send.",
	}
	if connector, isWritten := e.written(); isWritten {
		words.Transport = connector.Transport
	} else if !e.Metrics.Value.NIXL && !e.Metrics.Value.Lazy {
		words.NoConnector = "The engine shows no NIXL series: check that it has a --kv-transfer-config, and no --kv-offloading-size, which replaces it."
	}
	return words
}

// SideChannel returns the port on which the engine should answer handshakes, and its
// listener there. That is invalid if none of its server's processes listens on the port.
//
// Each data-parallel rank adds one to the port: https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py#L70
func SideChannel(e *model.Engine) (port int, listener netip.AddrPort) {
	rank, _ := strconv.Atoi(e.Metrics.Value.Rank)
	port = e.Settings.SetupOrZero().FirstSideChannelPort() + rank
	for _, listener := range e.Sockets.Value.Listening {
		if int(listener.Port()) == port {
			return port, listener
		}
	}
	return port, netip.AddrPort{}
}
