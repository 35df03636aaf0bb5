package model

// This file says what shows that an engine has a connector. vLLM's Python front end serves
// the NIXL series only for an engine that has one, but its Rust front end serves them for all.

// HandsOver reports whether the arguments name a connector that may move KV between engines. s may be nil.
func (s *Settings) HandsOver() bool {
	return s.Has(ConnectorPull, ConnectorPush, ConnectorWritten, ConnectorUnknown)
}

// ServesAlone reports whether the arguments are known to name no such connector. s may be nil.
func (s *Settings) ServesAlone() bool { return s != nil && s.ConnectorsKnown && !s.HandsOver() }

// NIXLCounted reports whether any of the NIXL series is above zero.
func (m Metrics) NIXLCounted() bool {
	return m.Histograms[TransferBytes].Count+m.Histograms[TransferSeconds].Count+
		m.Counters[FailedTransfers]+m.Counters[FailedNotifications]+m.Counters[ExpiredRequests] > 0
}

// ProvesConnector reports whether more speaks for a connector that kvscope judges than series that any engine may have.
func (e *Engine) ProvesConnector() bool {
	page, s := e.Metrics.Value, e.Settings
	// Only Python's page has its process's start, and a launcher that adds connectors by itself has no Rust front end.
	_, hasStart := page.Gauges[StartTime]
	fromPython := hasStart || s != nil && s.Setup.AllArguments && !s.ConnectorsKnown
	return s.Has(ConnectorPull, ConnectorPush, ConnectorWritten) || len(e.State.Value) > 0 || page.NIXL && (fromPython || page.NIXLCounted())
}
