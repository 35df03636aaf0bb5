package builtin

import (
	"github.com/kvscope/kvscope/collectors/logs/rule"
	"github.com/kvscope/kvscope/internal/catalogue"
	"github.com/kvscope/kvscope/internal/model"
)

// lmcache is LMCache's prefill-decode mode, in which prefill writes into a buffer of fixed size on decode.
// https://github.com/LMCache/LMCache/blob/dev/lmcache/v1/storage_backend/pd_backend.py
var lmcache = &rule.Set{Rules: []rule.Rule{{
	Match: `Failed to allocate memory object, retrying`, Read: readRetry, Kind: model.TransferFailed, Cause: catalogue.ReceiveBufferFull,
}}}

// retries counts the lines since the last that counted.
type retries int

// readRetry counts a second of waiting as one failure. Decode logs each try, and a burst of prompts may fill the buffer for a moment.
func readRetry(_ *rule.Match, _ *rule.Failure, known *rule.Memory) rule.Verdict {
	const perSecond = 100
	tries := rule.StateOf[retries](known)
	*tries = (*tries + 1) % perSecond
	if *tries == 0 || known.Pasted {
		return rule.Failed
	}
	return rule.Noted
}
